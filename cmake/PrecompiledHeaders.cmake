# Most of a file's compile time goes into the same few headers. A precompiled header serves only
# code that is optimised as it was, so there are two.

set(headers
  <algorithm> <array> <cmath> <filesystem> <fstream> <functional> <future> <map> <memory> <mutex>
  <numeric> <optional> <random> <ranges> <set> <span> <string> <thread> <unordered_map> <vector>
  <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>
  <absl/time/time.h> <google/protobuf/generated_message_reflection.h>
  <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
foreach(name hone_headers hone_unoptimised_headers)
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE hone_options)
  # Without a timestamp, ccache can keep the header and all that is built with it.
  target_compile_options(${name} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  target_precompile_headers(${name} PRIVATE ${headers})
endforeach()
target_compile_options(hone_unoptimised_headers PRIVATE -O0)

# For a target in which nothing is hot, and whose templates take longer to optimise than to run.
function(hone_unoptimised target)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM hone_unoptimised_headers)
  add_dependencies(${target} hone_unoptimised_headers)
endfunction()

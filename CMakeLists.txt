cmake_minimum_required(VERSION 3.25)

include(cmake/Toolchain.cmake)
project(Hone VERSION 0.1.0 LANGUAGES C CXX)

option(HONE_WERROR "Treat compiler warnings as errors" OFF)
option(HONE_TESTS "Build the tests" ON)

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(compiler)
add_subdirectory(costmodel)
add_subdirectory(tuner)
add_subdirectory(worker)
add_subdirectory(worker/remote)
add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(bench/ablation)
add_subdirectory(bench/fleet)
add_subdirectory(bench/tables)

include(cmake/Install.cmake)

if(HONE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# For scripts/sanitize. The rest is built as usual, so that ccache has it.
set(HONE_SANITIZE_FLEET "" CACHE STRING "A sanitizer for the server, the remote worker and the runtime")
if(HONE_SANITIZE_FLEET)
  target_link_options(hone_options INTERFACE -fsanitize=${HONE_SANITIZE_FLEET})
  foreach(target hone_base hone_remote_worker hone_rpc hone_runtime hone_server
                 runtime_test server_test)
    target_compile_options(${target} PRIVATE
      -O0 -gline-tables-only -fsanitize=${HONE_SANITIZE_FLEET})
  endforeach()
  # It uses std::future too, and the linker may keep its copy of those templates.
  set_source_files_properties(cli/local_measurer.cc TARGET_DIRECTORY hone_cli PROPERTIES
    COMPILE_OPTIONS -fsanitize=${HONE_SANITIZE_FLEET})
endif()

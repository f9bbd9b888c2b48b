find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
find_package(Protobuf REQUIRED)
find_package(nlohmann_json REQUIRED)

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
add_library(llvm_library INTERFACE)
target_include_directories(llvm_library SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# Its archives give a program that starts sooner, and leave out Z3, libxml2 and ICU.
execute_process(COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libfiles
                        all-targets lto option orcjit passes debuginfodwarf
                OUTPUT_VARIABLE llvm_archives COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")
list(FILTER llvm_archives EXCLUDE REGEX Polly)
find_library(HONE_ZSTD zstd REQUIRED)
find_package(ZLIB REQUIRED)
add_library(llvm_gaps STATIC ${CMAKE_CURRENT_LIST_DIR}/llvm_gaps.cc)
target_link_libraries(llvm_library INTERFACE ${llvm_archives} llvm_gaps ${HONE_ZSTD} ZLIB::ZLIB)
target_link_options(llvm_library INTERFACE LINKER:--gc-sections,--as-needed)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

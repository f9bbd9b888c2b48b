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
target_link_libraries(llvm_library INTERFACE LLVM)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

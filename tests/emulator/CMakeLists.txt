# Stands in for NVIDIA's driver, for a program that has its folder on LD_LIBRARY_PATH.
add_library(cuda_emulator SHARED arithmetic.cc libcuda.cc machine.cc memory.cc program.cc)
target_link_libraries(cuda_emulator PRIVATE hone_all_headers)
target_compile_options(cuda_emulator PRIVATE -O2 -march=native -ffp-contract=off -fno-strict-aliasing)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)

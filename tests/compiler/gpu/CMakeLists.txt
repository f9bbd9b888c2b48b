hone_test(gpu_test SOURCES *.cc DEPS hone_compiler_test_support hone_gpu_device)
add_dependencies(gpu_test cuda_emulator)
set_tests_properties(gpu_test PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator)

# The same on OpenCL. PoCL is slow to compile, and gives right answers in spite of races.
add_test(NAME pocl_test COMMAND gpu_test --gtest_filter=-*Cuda*:Planted*)
set_tests_properties(pocl_test PROPERTIES ENVIRONMENT "HONE_TEST_OPENCL=1;OCL_ICD_VENDORS=pocl.icd")
set(oclgrind HONE_TEST_OPENCL=3 OCL_ICD_VENDORS=/usr/lib/oclgrind/liboclgrind-rt-icd.so
    OCLGRIND_DATA_RACES=1 OCLGRIND_MAX_ERRORS=1000000
    OCLGRIND_LOG=${CMAKE_CURRENT_BINARY_DIR}/oclgrind.log)
add_test(NAME oclgrind_test COMMAND gpu_test --gtest_filter=-*Cuda*:Operations*)
set_tests_properties(oclgrind_test PROPERTIES ENVIRONMENT "${oclgrind}")

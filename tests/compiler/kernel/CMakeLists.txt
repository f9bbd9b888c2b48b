hone_test(kernel_test SOURCES *.cc DEPS hone_compiler_test_support)

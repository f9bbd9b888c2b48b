hone_test(cpu_test SOURCES *.cc DEPS hone_compiler_test_support)

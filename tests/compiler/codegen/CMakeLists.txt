hone_test(codegen_test SOURCES *.cc DEPS hone_compiler_test_support)

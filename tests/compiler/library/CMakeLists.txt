hone_test(library_test SOURCES *.cc DEPS hone_library hone_compiler_test_support)

hone_test(graph_test SOURCES *.cc DEPS hone_compiler_test_support)

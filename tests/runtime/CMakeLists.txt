hone_test(runtime_test SOURCES *.cc DEPS hone_base hone_runtime)

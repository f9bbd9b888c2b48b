hone_test(base_test SOURCES *.cc DEPS hone_base)

hone_test(library_test SOURCES *.cc DEPS hone_library hone_model)

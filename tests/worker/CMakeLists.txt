hone_test(worker_test SOURCES *.cc DEPS hone_worker hone_compiler_test_support)

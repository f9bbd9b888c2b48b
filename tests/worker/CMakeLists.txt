hone_test(worker_test SOURCES *.cc DEPS hone_devices hone_compiler_test_support)

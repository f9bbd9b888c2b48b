hone_test(tuner_test SOURCES *.cc DEPS hone_report hone_tuner hone_worker hone_compiler_test_support)

hone_test(plan_test SOURCES *.cc DEPS hone_compiler_test_support)

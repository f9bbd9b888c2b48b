hone_test(ir_test SOURCES *.cc DEPS hone_ir)

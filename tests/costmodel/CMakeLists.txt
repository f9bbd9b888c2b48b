hone_test(costmodel_test SOURCES *.cc DEPS hone_costmodel hone_cpu_cost)

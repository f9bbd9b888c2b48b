hone_library(hone_graph SOURCES *.cc DEPS hone_ir hone_plan_proto)

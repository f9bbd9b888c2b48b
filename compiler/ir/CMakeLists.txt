hone_library(hone_ir SOURCES *.cc DEPS hone_base)

hone_library(hone_kernel SOURCES *.cc DEPS hone_ir)

hone_library(hone_codegen SOURCES *.cc DEPS hone_kernel hone_llvm hone_runtime)

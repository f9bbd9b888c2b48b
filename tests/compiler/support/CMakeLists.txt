hone_library(hone_compiler_test_support SOURCES *.cc DEPS hone_model)
target_compile_options(hone_compiler_test_support PRIVATE -O0)

hone_library(hone_verify SOURCES *.cc DEPS hone_library hone_model hone_onnx)

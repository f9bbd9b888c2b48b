hone_library(hone_onnx SOURCES *.cc ops/*.cc DEPS hone_ir)
target_include_directories(hone_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

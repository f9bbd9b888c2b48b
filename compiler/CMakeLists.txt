add_subdirectory(ir)
add_subdirectory(graph)
add_subdirectory(kernel)
add_subdirectory(runtime)
add_subdirectory(codegen)
add_subdirectory(library)
add_subdirectory(onnx)

hone_library(hone_model SOURCES model.cc DEPS hone_graph hone_library)

add_executable(hone-ablation main.cc)
target_link_libraries(hone-ablation PRIVATE hone_library hone_onnx)

add_executable(hone-tables main.cc record.cc replay.cc)
target_compile_options(hone-tables PRIVATE -O0)
target_link_libraries(hone-tables PRIVATE hone_cli)

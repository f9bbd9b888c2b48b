add_executable(hone-tables main.cc record.cc regret.cc replay.cc tables.cc train.cc)
hone_unoptimised(hone-tables)
target_link_libraries(hone-tables PRIVATE hone_all_headers hone_cli)

find_package(SQLite3 REQUIRED)

hone_library(hone_tuner SOURCES *.cc
  DEPS hone_costmodel hone_library hone_cache_proto hone_trial_proto hone_tuning_proto
       SQLite::SQLite3)

hone_library(hone_tuner DEPS hone_costmodel hone_plan hone_store)

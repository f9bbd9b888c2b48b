hone_library(hone_worker SOURCES *.cc DEPS hone_library hone_trial_proto)

hone_library(hone_worker FOLDERS . cpu DEPS hone_library hone_trial_proto)

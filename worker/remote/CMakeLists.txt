hone_library(hone_remote_worker SOURCES *.cc DEPS hone_rpc hone_leases_proto)

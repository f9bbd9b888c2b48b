hone_library(hone_rpc SOURCES *.cc DEPS hone_base absl::synchronization PkgConfig::grpc)

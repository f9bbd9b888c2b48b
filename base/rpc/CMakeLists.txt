hone_library(hone_rpc DEPS hone_base absl::synchronization PkgConfig::grpc)

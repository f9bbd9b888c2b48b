pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
find_library(HONE_GRPC_REFLECTION grpc++_reflection REQUIRED)

hone_library(hone_server FOLDERS . client jobs leases web
  DEPS hone_rpc hone_library hone_tuner hone_report hone_onnx hone_fleet_proto hone_leases_proto
       hone_model_task_proto hone_health_proto PkgConfig::httplib ${HONE_GRPC_REFLECTION})
# Nothing in these is hot, and gRPC's templates take several times longer to optimise.
set_source_files_properties(client/client.cc server.cc services.cc web/http_server.cc web/metrics.cc
  web/status_page.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

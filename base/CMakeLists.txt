hone_library(hone_base SOURCES *.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
       absl::flat_hash_set absl::time Threads::Threads OpenSSL::Crypto nlohmann_json::nlohmann_json)
add_subdirectory(rpc)

find_package(SQLite3 REQUIRED)

hone_library(hone_base
  DEPS absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
       absl::flat_hash_set absl::time Threads::Threads OpenSSL::Crypto nlohmann_json::nlohmann_json)
hone_library(hone_sqlite FOLDERS sqlite DEPS hone_base PRIVATE_DEPS SQLite::SQLite3)
add_subdirectory(rpc)

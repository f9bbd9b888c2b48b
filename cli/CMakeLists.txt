find_package(CLI11 REQUIRED)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

hone_library(hone_cli FOLDERS . commands flags terminal
  DEPS hone_model hone_onnx hone_tuner hone_devices nlohmann_json::nlohmann_json CLI11::CLI11
       hone_remote_worker hone_server hone_verify hone_calibrate PkgConfig::zip
)
get_target_property(sources hone_cli SOURCES)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
set_target_properties(hone_cli PROPERTIES SOURCES "${sources}")
hone_unoptimised(hone_cli)
set_source_files_properties(flags/command_line.cc PROPERTIES
  COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")

add_executable(hone main.cc)
target_link_libraries(hone PRIVATE hone_cli)

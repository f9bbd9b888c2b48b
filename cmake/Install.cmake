# What `cmake --install` copies, and the Debian package of the same files.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS hone DESTINATION bin COMPONENT program)
install(FILES runtime/hone_model.h TYPE INCLUDE)
install(DIRECTORY proto/hone DESTINATION ${CMAKE_INSTALL_DATADIR}/hone/proto)

set(documents ${CMAKE_INSTALL_DATADIR}/doc/hone)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${documents})
install(DIRECTORY docs examples DESTINATION ${documents} USE_SOURCE_PERMISSIONS
  PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)

# The build folder has the layout of an installation, so find_package(Hone) works with either.
set(package lib/cmake/Hone)
configure_file(cmake/HoneConfig.cmake ${package}/HoneConfig.cmake COPYONLY)
configure_file(cmake/HoneSideFiles.cmake ${package}/HoneSideFiles.cmake COPYONLY)
write_basic_package_version_file(${package}/HoneConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package}/ DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME hone)
set(CPACK_PACKAGE_CONTACT "The Hone project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "autotuning compiler for ONNX models")
set(CPACK_PACKAGE_DESCRIPTION
  "Hone turns an ONNX model into one native library, tuned for a device. It runs
as one command, or as a server and workers for a fleet of mixed machines.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)  # for a server's TLS certificate
include(CPack)

# The package's extension, built in place so that a checkout can be imported. Wheels build their own.
pkg_check_modules(python REQUIRED IMPORTED_TARGET python3>=3.11)

add_library(hone_python MODULE hone/_call.c)
target_link_libraries(hone_python PRIVATE PkgConfig::python)
# Not its link options: every build folder writes this one file, which must need no sanitizer.
target_compile_options(hone_python PRIVATE $<TARGET_PROPERTY:hone_options,INTERFACE_COMPILE_OPTIONS>)
set_target_properties(hone_python PROPERTIES PREFIX "" OUTPUT_NAME _call SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/hone)
add_dependencies(hone hone_python)

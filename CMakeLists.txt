cmake_minimum_required(VERSION 3.25)

include(cmake/Toolchain.cmake)
project(Hone VERSION 0.1.0 LANGUAGES C CXX)

option(HONE_WERROR "Treat compiler warnings as errors" OFF)
option(HONE_TESTS "Build the tests" ON)

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(costmodel)
add_subdirectory(store)
add_subdirectory(report)
add_subdirectory(tuner)
add_subdirectory(worker)
add_subdirectory(worker/remote)
add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(python)
add_subdirectory(bench/fleet)
add_subdirectory(bench/machine_model)
add_subdirectory(bench/tables)

include(cmake/Install.cmake)

if(HONE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Sanitize.cmake)

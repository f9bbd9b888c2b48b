# Settings that all of Hone's targets share.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(hone_options INTERFACE)
target_include_directories(hone_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(hone_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  $<$<BOOL:${HONE_WERROR}>:-Werror>)

# hone_library(NAME SOURCES glob... DEPS target...)
function(hone_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC hone_options ${ARG_DEPS})
endfunction()

# hone_test(NAME SOURCES glob... DEPS target...)
function(hone_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name} ${sources})
  # Test bodies take several times longer to optimise than to run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE hone_options GTest::gmock GTest::gtest_main ${ARG_DEPS})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

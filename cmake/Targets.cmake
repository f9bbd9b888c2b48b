# Settings that all of Hone's targets share.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(hone_options INTERFACE)
target_compile_options(hone_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  -pthread $<$<BOOL:${HONE_WERROR}>:-Werror>)

include(${CMAKE_CURRENT_LIST_DIR}/PrecompiledHeaders.cmake)

# hone_library(NAME [FOLDERS folder...] [FILES glob...] [DEPS target...] [PRIVATE_DEPS target...])
#
# Builds the sources in the folders, by default the current one. It sees only its own headers and those
# of the targets that it depends on, through a tree of links, so an include against the layers fails.
function(hone_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;FILES;DEPS;PRIVATE_DEPS" ${ARGN})
  if(NOT ARG_FOLDERS AND NOT ARG_FILES)
    set(ARG_FOLDERS .)
  endif()
  foreach(folder IN LISTS ARG_FOLDERS)
    list(APPEND ARG_FILES ${folder}/*.cc ${folder}/*.h)
  endforeach()
  file(GLOB files CONFIGURE_DEPENDS ${ARG_FILES})
  set(links ${PROJECT_BINARY_DIR}/include/${name})
  file(REMOVE_RECURSE ${links})
  foreach(file IN LISTS files)
    if(file MATCHES "\\.h$")
      file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${file})
      get_filename_component(folder ${links}/${path} DIRECTORY)
      file(MAKE_DIRECTORY ${folder})
      file(CREATE_LINK ${file} ${links}/${path} SYMBOLIC)
    endif()
  endforeach()
  add_library(${name} STATIC ${files})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)  # it may have only headers
  target_include_directories(${name} PUBLIC ${links})
  if(files MATCHES "\\.cc(;|$)")
    target_precompile_headers(${name} REUSE_FROM hone_headers)
  endif()
  target_link_libraries(${name} PUBLIC hone_options ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
endfunction()

# For tests and benchmarks, which may include anything.
add_library(hone_all_headers INTERFACE)
target_include_directories(hone_all_headers INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(hone_all_headers INTERFACE hone_options)

# hone_test(NAME SOURCES glob... DEPS target...)
function(hone_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name} ${sources})
  hone_unoptimised(${name})
  target_link_libraries(${name} PRIVATE hone_all_headers GTest::gmock GTest::gtest_main ${ARG_DEPS})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

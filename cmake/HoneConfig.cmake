# For projects that use Hone: find_package(Hone) reads this file.
#
#   hone_add_model(NAME MODEL file.onnx [TUNE | SCHEDULES file] [DEPENDS file...] [FLAGS flag...])
#
# builds NAME.so and NAME.h, and defines the target NAME for target_link_libraries.

# Where /lib is a link to /usr/lib, this file may have been found through it.
get_filename_component(Hone_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(Hone_EXECUTABLE "${Hone_EXECUTABLE}/../../../bin/hone" ABSOLUTE)
if(NOT TARGET Hone::hone)
  add_executable(Hone::hone IMPORTED GLOBAL)
  set_target_properties(Hone::hone PROPERTIES IMPORTED_LOCATION "${Hone_EXECUTABLE}")
endif()

function(hone_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "TUNE" "MODEL;SCHEDULES" "DEPENDS;FLAGS")
  if(NOT ARG_MODEL OR ARG_UNPARSED_ARGUMENTS OR (ARG_TUNE AND ARG_SCHEDULES))
    message(FATAL_ERROR "usage: hone_add_model(NAME MODEL file.onnx [TUNE | SCHEDULES file] "
      "[DEPENDS file...] [FLAGS flag...])")
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  set(verb compile)
  if(ARG_TUNE)
    set(verb tune)
  elseif(ARG_SCHEDULES)
    get_filename_component(schedules "${ARG_SCHEDULES}" ABSOLUTE)
    list(APPEND ARG_FLAGS --schedules "${schedules}")
    list(APPEND ARG_DEPENDS "${schedules}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/hone/${name}")
  set(library "${folder}/${name}.so")
  file(MAKE_DIRECTORY "${folder}")
  # The library depends on the model's side files through a stamp. A DEPFILE would be simpler, but
  # CMake cannot pass it names such as "onnx::MatMul_1", which exporters use.
  set(report "${folder}/model.json")
  set(stamp "${folder}/side_files.stamp")
  add_custom_target(${name}_side_files BYPRODUCTS "${stamp}"
    COMMAND "${CMAKE_COMMAND}" "-DMODEL=${model}" "-DREPORT=${report}" "-DSTAMP=${stamp}"
      -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/HoneSideFiles.cmake"
    COMMENT "Checking the side files of ${name}" VERBATIM)
  add_custom_command(OUTPUT "${library}" "${folder}/${name}.h" BYPRODUCTS "${report}"
    # This needs no cache, so it names one that does not exist.
    COMMAND Hone::hone inspect "${model}" --json --cache "${folder}/none.db" > "${report}"
    COMMAND Hone::hone ${verb} "${model}" -o "${library}" ${ARG_FLAGS}
    DEPENDS Hone::hone "${model}" "${stamp}" ${ARG_DEPENDS}
    COMMENT "Building ${name}.so with hone ${verb}" USES_TERMINAL VERBATIM)
  add_custom_target(${name}_library DEPENDS "${library}")
  add_dependencies(${name}_library ${name}_side_files)

  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_library)
  target_include_directories(${name} INTERFACE "${folder}")
  # The library has no soname, so linking it by its path would put that path into the program.
  target_link_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "-l:${name}.so")
  set(${name}_LIBRARY "${library}" PARENT_SCOPE)
endfunction()

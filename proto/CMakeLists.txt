set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# hone_proto(NAME [DEPS target...]) builds hone/v1/NAME.proto as the library hone_NAME_proto.
function(hone_proto name)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/hone/v1/${name}.proto)
  set(outputs ${generated}/hone/v1/${name}.pb.cc ${generated}/hone/v1/${name}.pb.h)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${source}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} ${source})
  add_library(hone_${name}_proto STATIC ${outputs})
  target_include_directories(hone_${name}_proto SYSTEM PUBLIC ${generated})
  target_compile_options(hone_${name}_proto PRIVATE -O1)
  target_link_libraries(hone_${name}_proto PUBLIC protobuf::libprotobuf ${ARG_DEPS})
endfunction()

hone_proto(plan)
hone_proto(trial DEPS hone_plan_proto)
hone_proto(tuning)
hone_proto(cache)

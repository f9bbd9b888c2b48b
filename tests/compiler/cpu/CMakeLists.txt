hone_test(cpu_test SOURCES *.cc DEPS hone_compiler_test_support hone_recorded_timings)
set_source_files_properties(machine_model_test.cc PROPERTIES
  COMPILE_DEFINITIONS ZEN3_TIMINGS="${CMAKE_CURRENT_SOURCE_DIR}/zen3.timings")

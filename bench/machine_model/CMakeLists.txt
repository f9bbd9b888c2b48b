hone_library(hone_recorded_timings FILES recorded_timings.* DEPS hone_cpu_cost)
add_executable(hone-machine-model main.cc)
target_link_libraries(hone-machine-model PRIVATE hone_recorded_timings hone_devices)

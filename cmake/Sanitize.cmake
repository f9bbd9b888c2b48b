# For scripts/sanitize. What is not named here is built as usual.
set(HONE_SANITIZE_FLEET "" CACHE STRING "A sanitizer for the server, the remote worker and the runtime")
if(NOT HONE_SANITIZE_FLEET)
  return()
endif()

set(flags -O0 -gline-tables-only -fsanitize=${HONE_SANITIZE_FLEET})
set(targets hone_base hone_remote_worker hone_rpc hone_runtime hone_server hone_sqlite runtime_test
  server_test)
# It uses std::future too, and the linker may keep its copy of those templates.
set(sources cli/local_measurer.cc)

if(HONE_SANITIZE_FLEET STREQUAL thread)
  # It must see all that the threads share. The commands come first in the link, so their copies of
  # templates are the ones that all code uses.
  list(APPEND targets hone_cli hone_costmodel hone_report hone_store hone_tuner
       hone_fleet_proto hone_leases_proto hone_trial_proto hone_tuning_proto)
  # These have static locals, and the test that one is ready is inline.
  set(sources compiler/cpu/targets.cc compiler/cpu/space/shared_packing.cc
      compiler/cpu/jit/loaded_kernel.cc compiler/cpu/jit/run_once.cc
      compiler/gpu/schedule/schedule.cc)
endif()

target_link_options(hone_options INTERFACE -fsanitize=${HONE_SANITIZE_FLEET})
foreach(target IN LISTS targets)
  target_compile_options(${target} PRIVATE ${flags})
  set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endforeach()
set_property(SOURCE ${sources} TARGET_DIRECTORY hone_cli hone_cpu_target hone_gpu
  PROPERTY SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE ${sources} TARGET_DIRECTORY hone_cli hone_cpu_target hone_gpu
  APPEND PROPERTY COMPILE_OPTIONS ${flags})

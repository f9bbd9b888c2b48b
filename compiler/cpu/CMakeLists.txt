hone_library(hone_cpu_target FILES target*.* dot_instructions.* machine_costs.h DEPS hone_ir
  PRIVATE_DEPS hone_runtime llvm_library)
hone_library(hone_cpu_schedule FOLDERS schedule DEPS hone_cpu_target hone_rewrite)
hone_library(hone_cpu_cost FOLDERS cost DEPS hone_backend hone_cpu_schedule)
hone_library(hone_cpu_space FOLDERS space DEPS hone_cpu_cost)
hone_library(hone_cpu_lower FOLDERS lower DEPS hone_cpu_schedule hone_loops)
hone_library(hone_cpu_emit FOLDERS emit DEPS hone_backend hone_cpu_lower hone_llvm hone_runtime)
hone_library(hone_cpu_jit FOLDERS jit DEPS hone_cpu_emit hone_cpu_space)
hone_library(hone_cpu FILES backend.* DEPS hone_cpu_emit hone_cpu_space)

set(pretrained ${CMAKE_CURRENT_SOURCE_DIR}/cost/pretrained.model)
set_source_files_properties(cost/features.cc PROPERTIES
  COMPILE_DEFINITIONS HONE_PRETRAINED_MODEL="${pretrained}" OBJECT_DEPENDS ${pretrained})
file(SIZE ${pretrained} pretrained_bytes)
if(pretrained_bytes GREATER_EQUAL 2000000)
  message(FATAL_ERROR "${pretrained} must stay under 2 MB")
endif()

find_library(HONE_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(HONE_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)

hone_library(hone_library
  DEPS hone_class_labels hone_cpu hone_gpu hone_cpu_jit hone_model hone_embedded_runtime
       nlohmann_json::nlohmann_json ${HONE_LLD_ELF} ${HONE_LLD_COMMON} llvm_library ${CMAKE_DL_LIBS})
set_source_files_properties(library_info.cc PROPERTIES
  COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")

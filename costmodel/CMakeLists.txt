# XGBoost's own CMake file fails unless its program is installed too.
find_library(HONE_XGBOOST xgboost REQUIRED)

hone_library(hone_costmodel DEPS hone_cpu_space ${HONE_XGBOOST})

set(pretrained ${CMAKE_CURRENT_SOURCE_DIR}/pretrained.model)
set_source_files_properties(pretrained.cc PROPERTIES
  COMPILE_DEFINITIONS HONE_PRETRAINED_MODEL="${pretrained}" OBJECT_DEPENDS ${pretrained})
file(SIZE ${pretrained} pretrained_bytes)
if(pretrained_bytes GREATER_EQUAL 2000000)
  message(FATAL_ERROR "${pretrained} must stay under 2 MB")
endif()

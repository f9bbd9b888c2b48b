# XGBoost's own CMake file fails unless its program is installed too.
find_library(HONE_XGBOOST xgboost REQUIRED)

hone_library(hone_costmodel DEPS hone_backend ${HONE_XGBOOST})

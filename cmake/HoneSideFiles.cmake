# Touches STAMP if a side file of MODEL has changed since the library's last build began. REPORT is
# what `hone inspect --json` printed then. hone_add_model runs this in every build.

cmake_minimum_required(VERSION 3.19)

if(EXISTS "${REPORT}")
  file(READ "${REPORT}" report)
endif()
string(JSON side_files ERROR_VARIABLE error GET "${report}" side_files)
if(error OR NOT EXISTS "${STAMP}")
  file(TOUCH "${STAMP}")
  return()
endif()

get_filename_component(folder "${MODEL}" DIRECTORY)
string(JSON count LENGTH "${side_files}")
while(count GREATER 0)
  math(EXPR count "${count} - 1")
  string(JSON name GET "${side_files}" ${count})
  if("${folder}/${name}" IS_NEWER_THAN "${REPORT}")
    file(TOUCH "${STAMP}")
    return()
  endif()
endwhile()

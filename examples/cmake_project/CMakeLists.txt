cmake_minimum_required(VERSION 3.19)
project(Classify LANGUAGES CXX)

find_package(Hone 0.1 REQUIRED)

set(MODEL net.onnx CACHE FILEPATH "An image classifier with one input and one output")
# Add TUNE to search during the build, or SCHEDULES net.schedules to repeat a search's result.
hone_add_model(net MODEL ${MODEL})

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE net)

set_target_properties(classify PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS classify DESTINATION bin)
install(FILES ${net_LIBRARY} DESTINATION lib)

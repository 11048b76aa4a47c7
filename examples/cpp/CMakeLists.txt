cmake_minimum_required(VERSION 3.25)
project(train_network CXX)

find_package(indwell 0.1 REQUIRED)
add_executable(train_network train_network.cpp)
target_link_libraries(train_network PRIVATE indwell::indwell)

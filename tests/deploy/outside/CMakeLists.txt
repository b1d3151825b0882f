# Someone else's project, which knows only an installed vrnic.
cmake_minimum_required(VERSION 3.16)
project(outside CXX)

find_package(vrnic 0.1 REQUIRED)
add_executable(outside main.cc)
target_link_libraries(outside PRIVATE vrnic::vrnic)

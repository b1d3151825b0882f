add_executable(vrnic_example hello.cc)
set_target_properties(vrnic_example PROPERTIES OUTPUT_NAME vrnic-example)
target_link_libraries(vrnic_example PRIVATE vrnic)

add_executable(unit_tests device_spec_test.cc event_queue_test.cc
                          linux_values_test.cc stalled_copy_test.cc transitions_test.cc)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE vrnicd_engine GTest::gmock_main)

add_test(NAME unit COMMAND unit_tests)

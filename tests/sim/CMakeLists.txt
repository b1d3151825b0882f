add_executable(sim_tests loss_test.cc node.cc timer_test.cc world.cc)
target_compile_options(sim_tests PRIVATE -O0)
target_link_libraries(sim_tests PRIVATE vrnicd_transport vrnicd_models GTest::gmock_main)

add_test(NAME sim COMMAND sim_tests)

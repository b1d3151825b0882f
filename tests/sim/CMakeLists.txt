file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(sim_tests ${sources})
target_compile_options(sim_tests PRIVATE -O0)
if(VRNIC_SANITIZE)
  target_compile_definitions(sim_tests PRIVATE VRNIC_SANITIZED)
endif()
target_link_libraries(sim_tests PRIVATE vrnicd_lab vrnicd_models GTest::gmock_main)

add_test(NAME sim COMMAND sim_tests)

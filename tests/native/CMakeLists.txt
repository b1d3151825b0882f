file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(native_tests ${sources})
set_target_properties(native_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(native_tests PRIVATE -O0)
target_compile_definitions(native_tests PRIVATE VRNICD_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnicd")
target_link_libraries(native_tests PRIVATE vrnic GTest::gmock)
add_dependencies(native_tests vrnicd)

# tests/models runs the other models.
add_test(NAME native COMMAND native_tests --gtest_filter=-*/mlx4:*/hns:*/erdma*:*/cxgb3)

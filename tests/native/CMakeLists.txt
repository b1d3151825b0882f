add_executable(native_tests
  attach_test.cc control_test.cc daemon.cc datagram_test.cc event_test.cc failure_test.cc
  infiniband_test.cc integrity_test.cc library_test.cc main.cc memory_test.cc node.cc raw_client.cc
  ring_test.cc transfer_test.cc victim.cc)
set_target_properties(native_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(native_tests PRIVATE -O0)
target_compile_definitions(native_tests PRIVATE VRNICD_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnicd")
target_link_libraries(native_tests PRIVATE vrnic GTest::gmock)
add_dependencies(native_tests vrnicd)

add_test(NAME native COMMAND native_tests)

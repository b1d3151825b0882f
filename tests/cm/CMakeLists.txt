pkg_check_modules(STOCK_CM REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_executable(cm_sim_test message_test.cc mpa_test.cc simulation.cc simulation_test.cc)
target_link_libraries(cm_sim_test PRIVATE vrnicd_cm vrnicd_models GTest::gmock_main)
add_test(NAME cm.sim COMMAND cm_sim_test)

add_executable(cm_test abi_test.cc address_test.cc channel_test.cc connection_test.cc
                       datagram_test.cc fixture.cc iwarp_test.cc)
target_link_libraries(cm_test PRIVATE GTest::gmock_main PkgConfig::STOCK_CM)
if(VRNIC_SANITIZE MATCHES thread)
  # It closes a descriptor under a waiting thread on purpose, which ThreadSanitizer calls a race.
  set(racy :Abi.AWaitOutlastsTheClosingOfItsChannel)
endif()
# The devices have 127.0.0.1, 127.0.1.1 and 127.0.2.1.
add_test(NAME cm.librdmacm
  COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private
          --model mlx5:shard=0 --model mlx5:shard=1 --model mlx5:fabric=apart
          -- $<TARGET_FILE:cm_test> --gtest_filter=-Iwarp.*${racy})
add_test(NAME cm.iwarp
  COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private
          --model erdma:shard=0 --model erdma:shard=1 --model cxgb3 --model mlx5
          -- $<TARGET_FILE:cm_test> --gtest_filter=Iwarp.*)
set_tests_properties(cm.librdmacm cm.iwarp PROPERTIES TIMEOUT 300)

foreach(target cm_sim_test cm_test)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

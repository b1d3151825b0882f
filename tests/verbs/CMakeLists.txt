pkg_check_modules(STOCK_VERBS REQUIRED IMPORTED_TARGET libibverbs libmlx5 libmlx4 librdmacm)

# tests/models links it a second time, with libvrnic in the place of libibverbs.
file(GLOB sources CONFIGURE_DEPENDS *.cc fixture/*.cc)
add_library(behaviour_suite OBJECT ${sources})
target_link_libraries(behaviour_suite PUBLIC GTest::gmock_main GTest::gmock PkgConfig::STOCK_VERBS)
# The suite waits far more than it computes, so optimising it would cost more time than it saves.
target_compile_options(behaviour_suite PUBLIC -O0)

file(GLOB sources CONFIGURE_DEPENDS stock/*.cc)
add_executable(verbs_test ${sources})
target_link_libraries(verbs_test PRIVATE behaviour_suite)
add_dependencies(verbs_test vrnicd vrnic_agent vrnic_cli vrnic_preload)

# Runs the tests that FILTER names on three devices of MODEL, the last on a shard of its own.
function(add_verbs_test name model filter)
  add_test(NAME ${name}
    COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private
            --model ${model}:shard=0 --model ${model}:shard=0 --model ${model}:shard=1
            -- $<TARGET_FILE:verbs_test> --gtest_filter=${filter})
  # mlx5 has every feature that the suite uses, so a skip would hide a loss.
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION "SKIPPED")
endfunction()

add_verbs_test(verbs.one_device mlx5 OneDevice.*)
# A sanitizer's allocator keeps pages from being moved, and copied sends never arrive together.
if(VRNIC_SANITIZE)
  set_tests_properties(verbs.one_device PROPERTIES ENVIRONMENT VRNIC_MEMORY=share)
endif()
add_verbs_test(verbs.every_link mlx5 EveryLink.*)
add_verbs_test(verbs.every_path mlx5 EveryPath.*)
add_verbs_test(verbs.ethernet mlx5 Ethernet*:Mlx5Ethernet.*)
add_verbs_test(verbs.own_daemon mlx5 OwnDaemon.*)
add_verbs_test(verbs.churn mlx5 Churn.*)
set_tests_properties(verbs.churn PROPERTIES LABELS slow)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
set(libraries vrnicd_control vrnic_agent_core vrnic vrnic_yaml GTest::gmock)

if(NOT (VRNIC_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  # libFuzzer is Clang's. This only shows the sources to clang-tidy.
  add_library(vrnic_fuzz OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(vrnic_fuzz PRIVATE ${libraries})
  return()
endif()

add_executable(vrnic_fuzz ${sources} ../cm/simulation.cc ../sim/framed_stream.cc ../sim/world.cc)
# libFuzzer needs some coverage. Only the `fuzz` preset gives it that of the product.
target_compile_options(vrnic_fuzz PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
target_link_options(vrnic_fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(vrnic_fuzz PRIVATE ${libraries})

add_test(NAME fuzz COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh --brief $<TARGET_FILE:vrnic_fuzz>)

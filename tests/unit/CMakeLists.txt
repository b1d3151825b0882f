pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE VRNIC_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(unit_tests PRIVATE vrnicd_engine PkgConfig::PCAP GTest::gmock_main)

add_test(NAME unit COMMAND unit_tests)

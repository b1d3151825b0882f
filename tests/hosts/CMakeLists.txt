# The preload library inside other programs. These are hosts like any other, so they take no part in
# the daemon's sanitizer builds.
if(VRNIC_SANITIZE)
  return()
endif()

pkg_check_modules(HOST_VERBS REQUIRED IMPORTED_TARGET libibverbs)
add_compile_options(-O0)

add_library(host_loopback STATIC loopback.cc)
set_target_properties(host_loopback PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(host_loopback PUBLIC PkgConfig::HOST_VERBS)

add_executable(host_plain guest.cc)
add_executable(host_asan guest.cc loopback.cc)
target_compile_options(host_asan PRIVATE -fsanitize=address)
target_link_options(host_asan PRIVATE -fsanitize=address)
add_library(host_plugin MODULE guest.cc)
add_executable(host_grpc grpc_guest.cc)
add_executable(host_dlopen dlopen_guest.cc)
add_library(host_fork_handlers SHARED fork_handlers.cc)
add_executable(hosts_test abi_test.cc descriptor_test.cc main.cc mapping_test.cc memory_test.cc
                          process_test.cc)

target_link_libraries(host_plain PRIVATE host_loopback)
target_link_libraries(host_asan PRIVATE PkgConfig::HOST_VERBS)
target_link_libraries(host_plugin PRIVATE host_loopback)
target_link_libraries(host_grpc PRIVATE host_loopback vrnic_api)
target_link_libraries(hosts_test PRIVATE host_fork_handlers host_loopback GTest::gmock GTest::gtest)
target_compile_definitions(hosts_test PRIVATE PLAIN_GUEST="$<TARGET_FILE:host_plain>")
add_dependencies(hosts_test host_plain)

set(run ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private --)
add_test(NAME hosts.process COMMAND ${run} $<TARGET_FILE:hosts_test>)
add_test(NAME hosts.sandboxed COMMAND ${run} $<TARGET_FILE:hosts_test> --sandboxed
                                      --gtest_filter=Mappings.*:Memory.*:Threads.*:Fork.*)

add_python_tests(hosts)

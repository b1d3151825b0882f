file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(vrnic_agent ${sources})
# Every file here needs gRPC's headers, so apart they take five times as long to compile.
set_target_properties(vrnic_agent PROPERTIES OUTPUT_NAME vrnic-agent UNITY_BUILD ON)
target_link_libraries(vrnic_agent PRIVATE vrnic_api Threads::Threads)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(vrnic_agent_core STATIC ${sources})
# Every file here needs gRPC's headers, so apart they take five times as long to compile.
set_target_properties(vrnic_agent_core PROPERTIES UNITY_BUILD ON)
target_link_libraries(vrnic_agent_core PUBLIC vrnic_api Threads::Threads)

add_executable(vrnic_agent main.cc)
set_target_properties(vrnic_agent PROPERTIES OUTPUT_NAME vrnic-agent)
target_link_libraries(vrnic_agent PRIVATE vrnic_agent_core)

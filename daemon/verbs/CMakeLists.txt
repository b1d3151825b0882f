file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_verbs STATIC ${sources})
target_link_libraries(vrnicd_verbs PUBLIC vrnicd_memory absl::function_ref)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(vrnic STATIC ${sources})
# Most of these files include gRPC's headers, so they are quicker to build as one.
set_target_properties(vrnic PROPERTIES UNITY_BUILD ON)
target_link_libraries(vrnic PUBLIC vrnic_api absl::flat_hash_map absl::inlined_vector absl::time
                            PRIVATE vrnic_yaml)

add_subdirectory(example)

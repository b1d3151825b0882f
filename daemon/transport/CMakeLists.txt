file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_transport STATIC ${sources})
target_link_libraries(vrnicd_transport PUBLIC vrnicd_wire)

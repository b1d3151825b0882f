file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_fabric STATIC ${sources})
target_link_libraries(vrnicd_fabric PUBLIC vrnicd_cm vrnicd_transport)

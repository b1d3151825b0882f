file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_cm STATIC ${sources})
target_link_libraries(vrnicd_cm PUBLIC vrnicd_wire)

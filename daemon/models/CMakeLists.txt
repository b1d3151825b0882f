file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_models STATIC ${sources})
target_link_libraries(vrnicd_models PUBLIC vrnicd_formats)

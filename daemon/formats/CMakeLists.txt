file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_formats STATIC ${sources})
target_link_libraries(vrnicd_formats PUBLIC vrnicd_verbs)

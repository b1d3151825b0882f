file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_engine STATIC ${sources})
target_link_libraries(vrnicd_engine PUBLIC vrnicd_fabric vrnicd_lab vrnicd_models Threads::Threads)

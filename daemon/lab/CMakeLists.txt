file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_lab STATIC ${sources})
target_link_libraries(vrnicd_lab PUBLIC vrnicd_fabric spdlog::spdlog)

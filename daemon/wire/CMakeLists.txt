file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_wire STATIC ${sources})
target_link_libraries(vrnicd_wire PUBLIC vrnicd_verbs PRIVATE PkgConfig::ISAL)

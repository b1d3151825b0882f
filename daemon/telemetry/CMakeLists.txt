pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_telemetry STATIC ${sources})
target_link_libraries(vrnicd_telemetry PUBLIC vrnicd_control
                                       PRIVATE PkgConfig::PROMETHEUS PkgConfig::HTTPLIB)

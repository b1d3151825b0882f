pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET GLOBAL libisal)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_memory STATIC ${sources})
target_link_libraries(vrnicd_memory PUBLIC vrnic_ipc absl::flat_hash_map absl::inlined_vector
  PRIVATE PkgConfig::ISAL)

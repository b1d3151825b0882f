pkg_check_modules(BUGGY REQUIRED IMPORTED_TARGET libibverbs librdmacm libmlx5)

file(GLOB sources CONFIGURE_DEPENDS buggy/*.cc)
add_executable(buggy ${sources})
target_compile_options(buggy PRIVATE -O0)
target_link_libraries(buggy PRIVATE PkgConfig::BUGGY)

add_python_tests(lab)

if(VRNIC_SANITIZE)
  return()
endif()

pkg_check_modules(COURIER REQUIRED IMPORTED_TARGET librdmacm libibverbs)
add_executable(courier courier.cc)
target_link_libraries(courier PRIVATE PkgConfig::COURIER)

add_python_tests(reliability)

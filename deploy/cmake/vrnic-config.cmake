# find_package(vrnic) gives the target vrnic::vrnic.
include(CMakeFindDependencyMacro)

find_dependency(Threads)
find_dependency(absl)
find_dependency(Protobuf)
find_dependency(OpenSSL)
find_dependency(PkgConfig)
pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
pkg_check_modules(YAML_CPP QUIET IMPORTED_TARGET yaml-cpp)
if(NOT TARGET PkgConfig::GRPC OR NOT TARGET PkgConfig::YAML_CPP)
  set(vrnic_FOUND FALSE)
  set(vrnic_NOT_FOUND_MESSAGE "libvrnic needs pkg-config to know grpc++ and yaml-cpp.")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/vrnic-targets.cmake)

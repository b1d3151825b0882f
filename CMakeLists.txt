cmake_minimum_required(VERSION 3.25)
project(vrnic VERSION 0.1.0 DESCRIPTION "RDMA NICs for any Linux process" LANGUAGES C CXX)

option(VRNIC_TESTS "Build the tests" ON)
set(VRNIC_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
# Debian's gRPC and Abseil are built with NDEBUG, and their headers must agree with them.
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1 -DNDEBUG")
# In a unity build each folder is one translation unit, which parses gRPC's headers once.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)
if(VRNIC_SANITIZE)
  add_compile_options(-fsanitize=${VRNIC_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${VRNIC_SANITIZE})
endif()
# GCC warns that ThreadSanitizer does not model fences. Ours order memory that is shared with other
# processes, which it cannot follow anyway.
if(VRNIC_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-tsan)
endif()
add_compile_definitions(VRNIC_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(Protobuf REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)

add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(clients)
if(VRNIC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

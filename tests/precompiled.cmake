# Most of a build goes on parsing and instantiating the libraries' headers. Clang can do both once, which
# makes the sanitizer builds three times quicker. The release build does without, and so finds a missing include.
set(library_headers
    <algorithm> <chrono> <deque> <filesystem> <fstream> <functional> <future> <map> <random> <set> <span>
    <thread> <variant>
    <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h>
    <absl/status/statusor.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
    <absl/strings/str_split.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
    <google/protobuf/message.h>
    <grpcpp/grpcpp.h> <grpcpp/impl/codegen/method_handler.h> <grpcpp/impl/codegen/proto_utils.h>
    <grpcpp/impl/codegen/server_callback_handlers.h>
    <gmock/gmock.h> <spdlog/spdlog.h>)

file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(precompiled OBJECT ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cc)
target_link_libraries(precompiled PRIVATE GTest::gmock PkgConfig::GRPC spdlog::spdlog)
target_compile_options(precompiled PRIVATE -pthread)
target_precompile_headers(precompiled PRIVATE ${library_headers})

function(use_precompiled_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets precompiled vrnic_preload)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "EXECUTABLE|STATIC_LIBRARY")
      target_compile_options(${target} PRIVATE -pthread)
      target_precompile_headers(${target} REUSE_FROM precompiled)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    use_precompiled_headers(${inner})
  endforeach()
endfunction()
use_precompiled_headers(${PROJECT_SOURCE_DIR})

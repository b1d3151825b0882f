find_package(nlohmann_json REQUIRED)
pkg_check_modules(NCURSES REQUIRED ncurses)

# The kubelet's API joins this folder's unity build, which parses gRPC's headers anyway.
set(generated_root ${PROJECT_BINARY_DIR}/generated)
set(kubelet_proto ${PROJECT_SOURCE_DIR}/proto/kubelet/device_plugin.proto)
set(kubelet_api .pb.cc .pb.h .grpc.pb.cc .grpc.pb.h)
list(TRANSFORM kubelet_api PREPEND ${generated_root}/kubelet/device_plugin)
add_custom_command(
  OUTPUT ${kubelet_api}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=${generated_root}
          --grpc_out=${generated_root} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${kubelet_proto}
  DEPENDS ${kubelet_proto}
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(vrnic_cli ${sources} ${kubelet_api})
set_target_properties(vrnic_cli PROPERTIES OUTPUT_NAME vrnic)
# Nothing here is hot, and optimising CLI11's and the JSON library's templates triples the build.
target_compile_options(vrnic_cli PRIVATE -O0)
target_link_libraries(vrnic_cli PRIVATE vrnic CLI11::CLI11 nlohmann_json::nlohmann_json
                                        ${NCURSES_LINK_LIBRARIES})
# curses.h has macros with names such as OK and erase.
set_source_files_properties(terminal.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root})
file(GLOB protos CONFIGURE_DEPENDS *.proto)
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  set(stem ${generated_root}/vrnic/v1/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=${generated_root}
            --grpc_out=${generated_root} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${proto}
    DEPENDS ${proto} types.proto
    VERBATIM)
  list(APPEND generated ${stem}.pb.cc ${stem}.grpc.pb.cc)
  # The services can share a translation unit. The messages' files have clashing names.
  set_source_files_properties(${stem}.grpc.pb.cc PROPERTIES UNITY_GROUP services)
endforeach()

add_library(vrnic_v1 STATIC ${generated})
set_target_properties(vrnic_v1 PROPERTIES UNITY_BUILD_MODE GROUP)
# protoc's output is not ours to warn about, and optimising it costs minutes for microseconds.
target_compile_options(vrnic_v1 PRIVATE -w -O0 -g0)
target_include_directories(vrnic_v1 SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_root}>)
target_link_libraries(vrnic_v1 PUBLIC protobuf::libprotobuf PkgConfig::GRPC)

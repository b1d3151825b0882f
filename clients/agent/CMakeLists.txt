add_executable(
  vrnic_agent
  cm_file.cc
  cm_layouts.cc
  command.cc
  command_table.cc
  device_attributes.cc
  device_commands.cc
  exchange.cc
  files.cc
  main.cc
  memory_commands.cc
  netlink_file.cc
  provider.cc
  provider_mlx5.cc
  qp_commands.cc
  queue_commands.cc
  sysfs.cc
  tree_writer.cc
  verbs_file.cc
  verbs_ioctl.cc)
# Every file here needs gRPC's headers, so apart they take five times as long to compile.
set_target_properties(vrnic_agent PROPERTIES OUTPUT_NAME vrnic-agent UNITY_BUILD ON)
target_link_libraries(vrnic_agent PRIVATE vrnic_api Threads::Threads)

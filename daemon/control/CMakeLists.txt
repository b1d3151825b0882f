find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

add_library(vrnicd_control STATIC
  admin_service.cc agent_keeper.cc attach_server.cc client.cc client_registry.cc conversions.cc
  device_verbs.cc interfaces.cc inventory.cc memory_verbs.cc qp_verbs.cc queue_verbs.cc
  cm_channels.cc cm_conversions.cc cm_host.cc cm_service.cc
  rpc_server.cc runtime_folder.cc services.cc verbs_service.cc)
target_link_libraries(vrnicd_control PUBLIC vrnicd_cm vrnicd_engine
                                     PRIVATE vrnic_api ${GRPC_REFLECTION})

add_library(vrnicd_verbs STATIC
  address.cc card.cc completion_queue.cc context.cc device.cc event_queue.cc fault.cc key_table.cc
  memory_region.cc memory_window.cc port.cc qp_transitions.cc queue_pair.cc scheduler.cc
  shared_receive_queue.cc)
target_link_libraries(vrnicd_verbs PUBLIC vrnicd_memory absl::function_ref)

add_library(vrnic STATIC
  address_handle.cc admin.cc client.cc completion_queue.cc completion_ring.cc connect.cc context.cc
  memory.cc queue_pair.cc session.cc shared_heap.cc shared_receive_queue.cc work_queue.cc)
# Most of these files include gRPC's headers, so they are quicker to build as one.
set_target_properties(vrnic PROPERTIES UNITY_BUILD ON)
target_link_libraries(vrnic PUBLIC vrnic_api absl::flat_hash_map absl::inlined_vector absl::time)

add_subdirectory(example)

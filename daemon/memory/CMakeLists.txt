add_library(vrnicd_memory STATIC client_memory.cc copy_queue.cc dma.cc payload.cc region.cc
                                 ring_view.cc)
target_link_libraries(vrnicd_memory PUBLIC vrnic_ipc absl::flat_hash_map absl::inlined_vector)

add_library(vrnicd_engine STATIC backstop.cc cores.cc doorbell.cc engine.cc hosted_context.cc
                                 hosted_device.cc shard.cc shard_lock.cc worker.cc)
target_link_libraries(vrnicd_engine PUBLIC vrnicd_fabric vrnicd_lab vrnicd_models Threads::Threads)

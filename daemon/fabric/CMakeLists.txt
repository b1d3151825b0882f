add_library(vrnicd_fabric STATIC directory.cc local_link.cc switchboard.cc)
target_link_libraries(vrnicd_fabric PUBLIC vrnicd_transport)

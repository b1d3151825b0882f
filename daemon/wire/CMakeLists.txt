add_library(vrnicd_wire STATIC cm_message.cc network_header.cc)
target_link_libraries(vrnicd_wire PUBLIC vrnicd_verbs)

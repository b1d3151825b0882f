add_library(vrnicd_cm STATIC channel.cc ib_cm.cc ib_cm_arrivals.cc port_table.cc rdma_cm.cc
                             rdma_cm_addresses.cc rdma_cm_connections.cc routing.cc)
target_link_libraries(vrnicd_cm PUBLIC vrnicd_wire)

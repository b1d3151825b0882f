add_library(vrnicd_formats STATIC mlx5/completion_ring.cc mlx5/format.cc mlx5/receive_ring.cc
                                  mlx5/send_ring.cc native/format.cc)
target_link_libraries(vrnicd_formats PUBLIC vrnicd_verbs)

add_library(vrnicd_models STATIC device_spec.cc mlx5.cc model.cc)
target_link_libraries(vrnicd_models PUBLIC vrnicd_formats)

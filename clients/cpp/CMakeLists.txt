add_library(vrnic STATIC admin.cc)
target_link_libraries(vrnic PUBLIC vrnic_api)

add_library(vrnic_api STATIC call.cc enums.cc pem.cc)
target_link_libraries(vrnic_api PUBLIC vrnic_v1 vrnic_ipc OpenSSL::Crypto)

add_library(vrnicd_lab STATIC fault_log.cc)
target_link_libraries(vrnicd_lab PUBLIC vrnicd_verbs spdlog::spdlog)

find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vrnicd_control STATIC ${sources})
target_link_libraries(vrnicd_control PUBLIC vrnicd_cm vrnicd_engine
                                     PRIVATE vrnic_api vrnic_yaml ${GRPC_REFLECTION})

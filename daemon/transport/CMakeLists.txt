add_library(vrnicd_transport STATIC dispatch.cc endpoint.cc request_rules.cc requester.cc
                                    requester_responses.cc responder.cc responder_answers.cc)
target_link_libraries(vrnicd_transport PUBLIC vrnicd_wire)

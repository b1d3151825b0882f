# The preload library uses the headers that need only libc, and does not link this.
add_library(vrnic_ipc STATIC attachment.cc file.cc host_port.cc mapping.cc quantity.cc status.cc
                             token.cc)
target_link_libraries(vrnic_ipc PUBLIC absl::cord absl::status absl::statusor absl::strings
                                       absl::str_format)

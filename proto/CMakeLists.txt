add_subdirectory(vrnic/v1)
add_subdirectory(ipc)
add_subdirectory(rpc)
add_subdirectory(yaml)

add_subdirectory(ipc)
add_subdirectory(vrnic/v1)
add_subdirectory(yaml)

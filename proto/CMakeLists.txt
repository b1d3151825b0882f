add_subdirectory(ipc)
add_subdirectory(vrnic/v1)

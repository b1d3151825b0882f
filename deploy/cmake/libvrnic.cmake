# libvrnic's archives and headers, and the CMake package through which other projects find them.
include(CMakePackageConfigHelpers)

# The headers name one another from the top of the source tree, which becomes include/vrnic.
install(TARGETS vrnic vrnic_api vrnic_ipc vrnic_v1 vrnic_yaml EXPORT vrnic
        ARCHIVE DESTINATION lib COMPONENT development
        INCLUDES DESTINATION include include/vrnic)
target_compile_features(vrnic INTERFACE cxx_std_20)

foreach(folder clients/cpp proto/abi proto/ipc proto/rpc)
  install(DIRECTORY ../${folder}/ DESTINATION include/vrnic/${folder} COMPONENT development
          FILES_MATCHING PATTERN *.h PATTERN example EXCLUDE)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/vrnic ../proto/vrnic DESTINATION include
        COMPONENT development FILES_MATCHING PATTERN *.pb.h PATTERN *.proto)
install(FILES ../clients/cpp/vrnic.h DESTINATION include/vrnic COMPONENT development)

write_basic_package_version_file(vrnic-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT vrnic FILE vrnic-targets.cmake NAMESPACE vrnic:: DESTINATION lib/cmake/vrnic
        COMPONENT development)
install(FILES cmake/vrnic-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/vrnic-config-version.cmake
        DESTINATION lib/cmake/vrnic COMPONENT development)

# Each folder uses only those before it.
foreach(layer memory verbs formats models wire transport cm fabric lab engine control telemetry)
  add_subdirectory(${layer})
endforeach()

add_executable(vrnicd main.cc serve.cc)
target_link_libraries(vrnicd PRIVATE vrnicd_telemetry CLI11::CLI11)

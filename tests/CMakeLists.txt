find_package(GTest REQUIRED)

# The folders whose tests run under the sanitizers too. Their tests get the label `daemon`, and the
# target daemon_tests builds just what they need.
set(daemon_folders cm native sim unit verbs)
add_custom_target(daemon_tests)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  add_subdirectory(${folder})
  if(name IN_LIST daemon_folders)
    set_property(DIRECTORY ${folder} APPEND PROPERTY LABELS daemon)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    add_dependencies(daemon_tests ${targets})
  endif()
endforeach()

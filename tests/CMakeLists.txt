find_package(GTest REQUIRED)

# The folders whose tests run under the sanitizers too. Their tests get the label `daemon`, and the
# target daemon_tests builds just what they need.
set(daemon_folders cm native sim unit verbs)
if(VRNIC_SANITIZE MATCHES address)
  list(APPEND daemon_folders fuzz)
endif()
add_custom_target(daemon_tests)

# Debian's own Python, since that is the one with Debian's modules.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

# Makes each test_NAME.py of this folder the test SUITE.NAME. A NAME that ends in _slow is labelled so.
function(add_python_tests suite)
  set(modules_path ${PROJECT_SOURCE_DIR}/tests/system:${PROJECT_SOURCE_DIR}/tests/wire)
  file(GLOB modules CONFIGURE_DEPENDS test_*.py)
  foreach(module IN LISTS modules)
    cmake_path(GET module STEM stem)
    string(REGEX REPLACE "^test_" "${suite}." name ${stem})
    add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B -m unittest -v ${stem}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(
      ${name} PROPERTIES ENVIRONMENT "VRNIC_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${modules_path}")
    if(stem MATCHES "_slow$")
      set_tests_properties(${name} PROPERTIES LABELS slow)
    endif()
  endforeach()
endfunction()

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

if(VRNIC_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  include(precompiled.cmake)
endif()

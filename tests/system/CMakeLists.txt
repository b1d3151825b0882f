# Debian's own Python, since that is the one with Debian's modules.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM stem)
  string(REPLACE "test_" "system." name ${stem})
  add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B -m unittest -v ${stem}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT VRNIC_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()

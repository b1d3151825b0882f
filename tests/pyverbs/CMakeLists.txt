# Some of the suite's tests run only as user 0, hence the user namespace.
add_test(NAME pyverbs
  COMMAND unshare --user --map-root-user ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private
          -- /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/run_suite.py)
set_tests_properties(pyverbs PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)

# Some of the suite's tests run only as user 0, hence the user namespace. Without --gid, each
# test would first start two programs for every entry of the GID table.
add_test(NAME pyverbs
  COMMAND unshare --user --map-root-user ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vrnic run --private
          -- /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/run_suite.py --dev mlx5_0 --gid 3)
set_tests_properties(pyverbs PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)

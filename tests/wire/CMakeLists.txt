add_python_tests(wire)

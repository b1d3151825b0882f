add_python_tests(system)

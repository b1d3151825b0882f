add_python_tests(interface)

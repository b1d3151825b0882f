add_python_tests(interop)

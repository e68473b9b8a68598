# Tests that use lodc from outside: the command, the docs, the examples and other CMake projects.

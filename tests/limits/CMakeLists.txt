tensorops_add_test(limits SOURCES limits_test.cpp)
# Catch2's status when every case was skipped.
set_tests_properties(limits PROPERTIES SKIP_RETURN_CODE 4)

# In C, since the macros of scope.h are for C.
add_executable(test_scope scope_test.c)
target_link_libraries(test_scope PRIVATE tensorops::tensorops tensorops_options)
add_dependencies(test_scope api_plugin_mock_device)
add_test(NAME scope COMMAND test_scope)
set_tests_properties(scope PROPERTIES ENVIRONMENT TENSOROPS_PLUGIN_PATH=${PROJECT_BINARY_DIR}/tests/support/plugins)

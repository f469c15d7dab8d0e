tensorops_add_test(constants
  SOURCES elements_test.cpp every_op_test.cpp forms_test.cpp products_test.cpp threads_test.cpp
  LIBRARIES graph_test_support tensorops_check dlpack::dlpack ${CMAKE_DL_LIBS})
add_dependencies(test_constants api_plugin_forms api_plugin_mock_device)
target_compile_definitions(test_constants PRIVATE
  FORMS_PLUGIN="$<TARGET_FILE:api_plugin_forms>" MOCK_PLUGIN="$<TARGET_FILE:api_plugin_mock_device>")
set(environment OMP_WAIT_POLICY=passive
  TENSOROPS_PLUGIN_PATH=$<TARGET_FILE_DIR:api_plugin_mock_device>:$<TARGET_FILE_DIR:api_plugin_forms>)
set_tests_properties(constants PROPERTIES ENVIRONMENT "${environment}")

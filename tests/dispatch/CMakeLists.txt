tensorops_add_test(dispatch
  SOURCES backward_test.cpp discovery_test.cpp dispatch_test.cpp every_op_test.cpp registry_test.cpp
  LIBRARIES api_test_support dlpack::dlpack ${CMAKE_DL_LIBS})

tensorops_add_test(namesakes SOURCES namesakes_test.cpp LIBRARIES graph_test_support tensorops_headers)
add_dependencies(test_namesakes api_plugin_namesake)
set_tests_properties(namesakes PROPERTIES ENVIRONMENT TENSOROPS_PLUGIN_PATH=$<TARGET_FILE_DIR:api_plugin_namesake>)

tensorops_add_test(cancel SOURCES cancel_test.cpp LIBRARIES graph_test_support)
set_tests_properties(cancel PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive TIMEOUT 600)

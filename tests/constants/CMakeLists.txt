tensorops_add_test(constants SOURCES elements_test.cpp every_op_test.cpp forms_test.cpp products_test.cpp
  LIBRARIES graph_test_support tensorops_check dlpack::dlpack ${CMAKE_DL_LIBS})
# A program of its own, so that the thread sanitizer's build needs no more.
tensorops_add_test(constants_threads SOURCES threads_test.cpp
  LIBRARIES graph_test_support dlpack::dlpack ${CMAKE_DL_LIBS})
foreach(program test_constants test_constants_threads)
  add_dependencies(${program} api_plugin_forms api_plugin_mock_device)
  target_compile_definitions(${program} PRIVATE
    FORMS_PLUGIN="$<TARGET_FILE:api_plugin_forms>" MOCK_PLUGIN="$<TARGET_FILE:api_plugin_mock_device>")
endforeach()
set(environment OMP_WAIT_POLICY=passive
  TENSOROPS_PLUGIN_PATH=$<TARGET_FILE_DIR:api_plugin_mock_device>:$<TARGET_FILE_DIR:api_plugin_forms>)
set_tests_properties(constants constants_threads PROPERTIES ENVIRONMENT "${environment}")

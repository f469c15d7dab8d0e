# ONNX's node tests, over the Python package. In a build without the package, the fixture makes one.

if(TENSOROPS_BUILD_PYTHON)
  set(package ${PROJECT_BINARY_DIR}/python)
endif()
set(environment
  LIBRARY=$<TARGET_FILE:tensorops>
  PACKAGE=${package}
  PACKAGE_PYTHON=${Python_EXECUTABLE}
  WORK=${CMAKE_CURRENT_BINARY_DIR}
  DLPACK_HEADERS=$<TARGET_PROPERTY:dlpack::dlpack,INTERFACE_INCLUDE_DIRECTORIES>
  CMAKE=${CMAKE_COMMAND}
  CMAKE_GENERATOR=${CMAKE_GENERATOR}
  CXX=${CMAKE_CXX_COMPILER}
  SOME_DTYPES=$<NOT:$<STREQUAL:$<JOIN:${TENSOROPS_DTYPES},$<COMMA>>,all>>
  TEST_DEVICE=cpu)

add_test(NAME onnx_setup COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh setup)
add_test(NAME onnx COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh test)
set_tests_properties(onnx_setup onnx PROPERTIES ENVIRONMENT "${environment}" LABELS onnx)
set_tests_properties(onnx_setup PROPERTIES FIXTURES_SETUP onnx)
set_tests_properties(onnx PROPERTIES FIXTURES_REQUIRED onnx)

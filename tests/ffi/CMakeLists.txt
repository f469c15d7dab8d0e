# The programs of examples/ffi, against the install that tests/project makes and moves.
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

foreach(tool python3 luajit rustc)
  add_test(NAME ffi_${tool} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/example.sh ${tool})
  set_tests_properties(ffi_${tool} PROPERTIES FIXTURES_REQUIRED installed SKIP_RETURN_CODE 77 ENVIRONMENT
    "SOURCE=${PROJECT_SOURCE_DIR};LIBRARIES=${PROJECT_BINARY_DIR}/tests/project/moved prefix/${CMAKE_INSTALL_LIBDIR}")
endforeach()

tensorops_add_test(core SOURCES devices_test.cpp tensors_test.cpp
  LIBRARIES api_test_support dlpack::dlpack ${CMAKE_DL_LIBS})

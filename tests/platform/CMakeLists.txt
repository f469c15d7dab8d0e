tensorops_add_test(platform SOURCES threads_test.cpp LIBRARIES api_test_support ${CMAKE_DL_LIBS})

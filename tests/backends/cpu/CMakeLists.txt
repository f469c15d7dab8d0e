tensorops_add_test(distance SOURCES backward_test.cpp cdist_test.cpp search_test.cpp support.cpp)

tensorops_add_test(search SOURCES backward_test.cpp cdist_test.cpp search_test.cpp support.cpp)

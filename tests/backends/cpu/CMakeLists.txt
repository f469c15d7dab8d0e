tensorops_add_test(distance SOURCES backward_test.cpp cdist_test.cpp search_test.cpp support.cpp)

tensorops_add_test(image_layouts SOURCES image_layouts_test.cpp)
# It uses more threads than a small machine has, and idle ones that spin would hold up the rest.
set_tests_properties(image_layouts PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

tensorops_add_test(attention SOURCES attention_test.cpp)
set_tests_properties(attention PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

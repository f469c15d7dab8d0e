# Static, because every plugin links its own copy.
add_library(tensorops_base STATIC atomic_file.cpp descriptor.cpp dims.cpp dtype.cpp elementwise.cpp error.cpp)
target_link_libraries(tensorops_base PRIVATE tensorops_options)

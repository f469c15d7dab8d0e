add_library(tensorops_layout STATIC
  attention.cpp axes.cpp broadcast.cpp convolution.cpp im2col.cpp lines.cpp loop_nest.cpp normalise.cpp overlap.cpp
  product.cpp rotary.cpp windows.cpp)
target_link_libraries(tensorops_layout PRIVATE tensorops_options PUBLIC tensorops_base)
target_link_libraries(tensorops PRIVATE tensorops_layout)

add_library(tensorops_layout STATIC axes.cpp broadcast.cpp lines.cpp loop_nest.cpp overlap.cpp rotary.cpp)
target_link_libraries(tensorops_layout PRIVATE tensorops_options PUBLIC tensorops_base)
target_link_libraries(tensorops PRIVATE tensorops_layout)

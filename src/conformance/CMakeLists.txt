# The conformance runner, for `tensorops check` and for the tests. It sees the library through the C API only.
add_library(tensorops_check STATIC)
tensorops_add_folder(tensorops_check)
target_link_libraries(tensorops_check PUBLIC tensorops PRIVATE tensorops_options)
tensorops_optimise_lightly(tensorops_check) # its loops are long double arithmetic
tensorops_precompile(tensorops_check sstream)
# Every element of every case passes through these. A header that was precompiled at another level can crash GCC.
set_source_files_properties(array.cpp judge.cpp layout.cpp number.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)

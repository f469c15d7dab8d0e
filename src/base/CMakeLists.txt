# Static, because every plugin links its own copy.
add_library(tensorops_base STATIC)
tensorops_add_folder(tensorops_base)
target_link_libraries(tensorops_base PRIVATE tensorops_options)
tensorops_precompile(tensorops_base base/call.h)

tensorops_add_folder(tensorops)
target_link_libraries(tensorops PRIVATE dlpack::dlpack nlohmann_json::nlohmann_json ${TENSOROPS_ZLIB})

# These two loop over a file's elements, which GCC vectorises only at -O3.
set_source_files_properties(elements.cpp npy.cpp TARGET_DIRECTORY tensorops PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)

tensorops_add_folder(tensorops)
target_link_libraries(tensorops PRIVATE dlpack::dlpack nlohmann_json::nlohmann_json ${TENSOROPS_ZLIB})

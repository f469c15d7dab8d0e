target_sources(tensorops PRIVATE
  elements.cpp file.cpp json.cpp npy.cpp npy_header.cpp npz.cpp safetensors.cpp safetensors_header.cpp
  safetensors_index.cpp safetensors_json.cpp tensor_cache.cpp zip_reader.cpp zip_writer.cpp)
target_link_libraries(tensorops PRIVATE nlohmann_json::nlohmann_json ${TENSOROPS_ZLIB})

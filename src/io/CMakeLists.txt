target_sources(tensorops PRIVATE
  elements.cpp file.cpp npy.cpp npy_header.cpp safetensors.cpp safetensors_header.cpp safetensors_json.cpp)
target_link_libraries(tensorops PRIVATE nlohmann_json::nlohmann_json)

tensorops_add_test(io SOURCES gguf_test.cpp index_test.cpp npy_test.cpp npz_test.cpp opened_test.cpp
  safetensors_test.cpp)
target_compile_definitions(test_io PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/data/")

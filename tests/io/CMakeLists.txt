tensorops_add_test(io SOURCES npy_test.cpp safetensors_test.cpp)
target_compile_definitions(test_io PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/data/")

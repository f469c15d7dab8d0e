target_sources(tensorops PRIVATE elements.cpp file.cpp npy.cpp npy_header.cpp)

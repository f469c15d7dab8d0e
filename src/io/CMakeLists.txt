target_sources(tensorops PRIVATE file.cpp npy.cpp npy_header.cpp)

# The Python package alone, against a library that is already built. check.sh sets the variables.
cmake_minimum_required(VERSION 3.21)
project(binding LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)

add_library(tensorops SHARED IMPORTED)
set_target_properties(tensorops PROPERTIES IMPORTED_LOCATION ${LIBRARY})
add_library(dlpack::dlpack INTERFACE IMPORTED)
target_include_directories(dlpack::dlpack INTERFACE ${DLPACK_HEADERS})
add_library(tensorops_options INTERFACE)
target_include_directories(tensorops_options INTERFACE ${root}/include ${root}/src)

include(${root}/cmake/Sources.cmake)
add_subdirectory(${root}/python python)

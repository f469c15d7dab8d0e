cmake_minimum_required(VERSION 3.21)
project(tensorops VERSION 1.0.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(TENSOROPS_BUILD_TESTS "Build the tests" OFF)
option(TENSOROPS_WERROR "Treat compiler warnings as errors" ${TENSOROPS_BUILD_TESTS})

include(GNUInstallDirs)
find_package(xsimd 14 REQUIRED)
find_package(dlpack REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# The build tree is laid out like the install tree, so that discovery works in both.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Settings for everything that is built here.
add_library(tensorops_options INTERFACE)
target_include_directories(tensorops_options INTERFACE include src)
target_compile_options(tensorops_options INTERFACE
  -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno $<$<BOOL:${TENSOROPS_WERROR}>:-Werror>)

# Each folder adds its own sources to this.
add_library(tensorops SHARED)
target_include_directories(tensorops INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tensorops PRIVATE tensorops_options tensorops_base)

foreach(folder src/base src/layout src/ops src/runtime src/io src/backends/cpu capi src/cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(TENSOROPS_BUILD_TESTS)
  find_package(Catch2 3 REQUIRED)
  enable_testing()
  add_subdirectory(tests)
endif()

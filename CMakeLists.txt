cmake_minimum_required(VERSION 3.21)
project(tensorops VERSION 1.0.0 DESCRIPTION "Tensor operators, forward and backward, behind a stable C ABI"
  LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(CMAKE_SYSTEM_NAME STREQUAL Darwin AND CMAKE_OSX_DEPLOYMENT_TARGET AND CMAKE_OSX_DEPLOYMENT_TARGET VERSION_LESS 13.3)
  message(FATAL_ERROR "tensorops needs macOS 13.3 or later, for std::to_chars, "
    "but the deployment target is ${CMAKE_OSX_DEPLOYMENT_TARGET}.")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
endif()

option(TENSOROPS_BUILD_TESTS "Build the tests" OFF)
option(TENSOROPS_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TENSOROPS_BUILD_PROGRAM "Build the tensorops program and its conformance runner" ON)
option(TENSOROPS_WERROR "Treat compiler warnings as errors" ${TENSOROPS_BUILD_TESTS})
set(TENSOROPS_DTYPES all CACHE STRING "The element types to compile: all, or a list such as float32;int64;bool")

if(TENSOROPS_BUILD_TESTS AND NOT TENSOROPS_BUILD_PROGRAM)
  message(FATAL_ERROR "The tests run the tensorops program, so TENSOROPS_BUILD_TESTS needs TENSOROPS_BUILD_PROGRAM.")
endif()

include(GNUInstallDirs)
include(cmake/Dtypes.cmake)
include(cmake/Embed.cmake)
include(cmake/Module.cmake)
include(cmake/Sources.cmake)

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
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/Dependencies.cmake)

# Settings for everything that is built here.
add_library(tensorops_options INTERFACE)
target_include_directories(tensorops_options INTERFACE include src)
target_compile_options(tensorops_options INTERFACE
  -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno $<$<BOOL:${TENSOROPS_WERROR}>:-Werror>)
# Clang objects to what libstdc++ 12 does inside std::stable_sort.
target_compile_options(tensorops_options INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
if(NOT TENSOROPS_DTYPES STREQUAL "all")
  tensorops_dtype_mask("${TENSOROPS_DTYPES}" dtype_mask)
  target_compile_definitions(tensorops_options INTERFACE TOPS_DTYPE_MASK=${dtype_mask})
endif()

# The public headers alone, for plugins.
add_library(tensorops_headers INTERFACE)
add_library(tensorops::headers ALIAS tensorops_headers)
set_target_properties(tensorops_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(tensorops_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# Each folder adds its own sources to this.
add_library(tensorops SHARED)
target_include_directories(tensorops INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tensorops PRIVATE tensorops_options tensorops_base)
tensorops_precompile(tensorops chrono deque forward_list list thread unordered_map base/call.h)
# The kernels are targets of their own. For the rest -O3 takes longer and makes larger code, not faster code.
set(TENSOROPS_CORE_OPTIMISATION -O2 CACHE STRING "The optimisation flag of a release's library, but for its kernels")
mark_as_advanced(TENSOROPS_CORE_OPTIMISATION)
target_compile_options(tensorops PRIVATE $<$<CONFIG:Release>:${TENSOROPS_CORE_OPTIMISATION}>)

add_subdirectory(src/base)
add_subdirectory(src/platform)
add_subdirectory(src/layout)
add_subdirectory(src/ops)
add_subdirectory(src/core)
add_subdirectory(src/dispatch)
add_subdirectory(src/distributed)
add_subdirectory(src/graph)
add_subdirectory(src/io)
add_subdirectory(src/backends/cpu)
add_subdirectory(src/backends/linalg)
add_subdirectory(src/backends/gpu)
add_subdirectory(src/backends/cuda)
add_subdirectory(src/backends/metal)
add_subdirectory(src/backends/mpi)
get_property(modules GLOBAL PROPERTY TENSOROPS_MODULES)
get_property(module_lines GLOBAL PROPERTY TENSOROPS_MODULE_LINES)
file(WRITE ${PROJECT_BINARY_DIR}/modules.txt "${module_lines}") # examples/run builds only some
add_subdirectory(capi)
if(TENSOROPS_BUILD_PROGRAM)
  add_subdirectory(src/conformance)
endif()
add_subdirectory(src/tools)

# For a project that adds this one as a subdirectory: the library with ops.h and the modules, which `tensorops`
# itself cannot bring, because ops.h is made by running it.
add_library(tensorops_complete INTERFACE)
add_library(tensorops::tensorops ALIAS tensorops_complete)
target_link_libraries(tensorops_complete INTERFACE tensorops tensorops_headers)
add_dependencies(tensorops_complete tensorops ${modules})

include(cmake/Install.cmake)
include(cmake/Package.cmake)

if(TENSOROPS_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TENSOROPS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

option(TENSOROPS_LINALG "Build the linalg module, which has the CPU's factorisations" ON)
if(TENSOROPS_LINALG)
  include(${PROJECT_SOURCE_DIR}/cmake/Lapack.cmake)
  tensorops_find_lapack(lapack)
endif()
if(NOT TENSOROPS_LINALG OR NOT lapack)
  message(STATUS "The linalg module is not built")
  return()
endif()

add_library(tensorops_linalg MODULE)
tensorops_add_folder(tensorops_linalg)
find_package(Threads REQUIRED)
target_link_libraries(tensorops_linalg PRIVATE tensorops_options tensorops_geometry ${lapack} Threads::Threads)
tensorops_precompile(tensorops_linalg tuple base/call.h)
# Its long loops are the tiers', and vectorising the short ones only slows them.
target_compile_options(tensorops_linalg PRIVATE -fno-strict-aliasing -fno-tree-vectorize
  $<$<CONFIG:Release>:${TENSOROPS_CORE_OPTIMISATION}>)
# A routine that is missing here would be taken from whatever BLAS the host has loaded. Clang leaves a sanitizer's
# own routines to the program.
if(NOT APPLE AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_link_options(tensorops_linalg PRIVATE LINKER:--no-undefined)
endif()
tensorops_module(tensorops_linalg libraries/linalg)

# The plugin needs only the toolkit's headers: it opens each library when that is first needed.
set(TENSOROPS_CUDA AUTO CACHE STRING "Whether to build the CUDA plugin: ON, OFF, or AUTO if the toolkit is there")
tensorops_find_optional(TENSOROPS_CUDA CUDAToolkit 12)
if(NOT TENSOROPS_CUDA OR NOT TARGET CUDA::nvrtc)
  message(STATUS "The CUDA plugin is not built")
  return()
endif()

add_library(tensorops_cuda_headers INTERFACE)
target_include_directories(tensorops_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

set(loader libraries.cpp library_search.cpp)
add_library(tensorops_cuda MODULE
  compiler.cpp cublaslt.cpp cudnn.cpp device.cpp disk_cache.cpp driver.cpp plugin.cpp queue.cpp ${loader})
target_link_libraries(tensorops_cuda PRIVATE
  tensorops_options tensorops_gpu tensorops_layout tensorops_cuda_headers ${CMAKE_DL_LIBS})
tensorops_embed(tensorops_cuda tops::cuda kPrelude prelude.h)
tensorops_embed(tensorops_cuda tops::cuda kEntry entry.h)
tensorops_module(tensorops_cuda cuda)

find_path(TENSOROPS_NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of nccl.h")
if(NOT TENSOROPS_NCCL_HEADERS)
  message(STATUS "The NCCL module is not built")
  return()
endif()
add_library(tensorops_nccl MODULE nccl.cpp ${loader})
target_include_directories(tensorops_nccl SYSTEM PRIVATE ${TENSOROPS_NCCL_HEADERS})
target_link_libraries(tensorops_nccl PRIVATE tensorops_options tensorops_base tensorops_cuda_headers ${CMAKE_DL_LIBS})
tensorops_module(tensorops_nccl transports/nccl)

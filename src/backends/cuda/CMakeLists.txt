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
  allocator.cpp capture.cpp compiler.cpp cudnn/kernels.cpp device.cpp disk_cache.cpp driver.cpp gemm/cublaslt.cpp
  library_list.cpp plugin.cpp queue.cpp ${loader})
tensorops_share_precompiled(tensorops_cuda)
target_link_libraries(tensorops_cuda PRIVATE
  tensorops_options tensorops_gpu tensorops_geometry tensorops_platform tensorops_cuda_headers ${CMAKE_DL_LIBS})
find_path(TENSOROPS_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of cuDNN 9's headers")
if(TENSOROPS_CUDNN_HEADERS)
  target_include_directories(tensorops_cuda_headers SYSTEM INTERFACE ${TENSOROPS_CUDNN_HEADERS})
  target_compile_definitions(tensorops_cuda_headers INTERFACE TOPS_HAS_CUDNN)
  target_sources(tensorops_cuda PRIVATE conv/cudnn_conv.cpp cudnn/graph.cpp cudnn/plan.cpp nn/cudnn_attention.cpp)
endif()
find_path(TENSOROPS_CUSOLVER_HEADERS cusolverDn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of cusolverDn.h")
if(TENSOROPS_CUSOLVER_HEADERS AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.6.77) # 12.6 Update 2
  target_include_directories(tensorops_cuda_headers SYSTEM INTERFACE ${TENSOROPS_CUSOLVER_HEADERS})
  target_compile_definitions(tensorops_cuda_headers INTERFACE TOPS_HAS_CUSOLVER)
  target_sources(tensorops_cuda PRIVATE linalg/factorisations.cpp linalg/solver.cpp linalg/stack.cpp)
  tensorops_embed(tensorops_cuda tops::cuda kLinalgKernels linalg/kernels.h)
endif()
tensorops_embed(tensorops_cuda tops::cuda kPrelude prelude.h)
tensorops_embed(tensorops_cuda tops::cuda kEntry entry.h)
tensorops_module(tensorops_cuda cuda)

find_path(TENSOROPS_NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of nccl.h")
if(NOT TENSOROPS_NCCL_HEADERS)
  message(STATUS "The NCCL module is not built")
  return()
endif()
set_source_files_properties(library_list.cpp PROPERTIES COMPILE_DEFINITIONS TOPS_HAS_NCCL)
add_library(tensorops_nccl MODULE collective/nccl.cpp ${loader})
target_include_directories(tensorops_nccl SYSTEM PRIVATE ${TENSOROPS_NCCL_HEADERS})
find_package(Threads REQUIRED)
target_link_libraries(tensorops_nccl PRIVATE
  tensorops_options tensorops_base tensorops_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
tensorops_module(tensorops_nccl transports/nccl)

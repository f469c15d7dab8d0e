if(NOT TARGET tensorops_cuda)
  add_test(NAME cuda COMMAND the-plugin-is-not-built)
  set_tests_properties(cuda PROPERTIES DISABLED ON LABELS cuda)
  return()
endif()

tensorops_add_test(cuda_driver SOURCES capture_test.cpp driver_test.cpp memory_test.cpp native.cpp
  LIBRARIES graph_test_support gpu_test_support tensorops_cuda_headers ${CMAKE_DL_LIBS})

# What run_on_gpu needs.
if(TARGET tensorops_python AND TARGET tensorops_nccl)
  add_custom_target(card_tests)
  add_dependencies(card_tests tensorops_program tensorops_python test_cuda_driver test_faults_huge test_gpu_graphs
    test_gpu_kernels test_gpu_streams test_nccl_one_rank test_numerics)
endif()

if(NOT TARGET gpu_emulator)
  set_tests_properties(cuda_driver PROPERTIES DISABLED ON LABELS cuda)
  return()
endif()

# One library stands in for the driver, NVRTC, cuBLASLt, cuDNN and cuSOLVER. It is never installed.
add_library(cuda_emulator SHARED
  emulator/contexts.cpp emulator/cublaslt.cpp emulator/cudnn.cpp emulator/cudnn_operations.cpp emulator/graphs.cpp
  emulator/launch.cpp emulator/memory.cpp emulator/nvrtc.cpp emulator/streams.cpp)
target_sources(cuda_emulator PRIVATE
  emulator/cusolver.cpp emulator/lapack.cpp ${PROJECT_SOURCE_DIR}/src/conformance/references/linalg/matrix.cpp)
set(emulator_folder ${CMAKE_CURRENT_BINARY_DIR}/driver)
set_target_properties(cuda_emulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${emulator_folder} CXX_VISIBILITY_PRESET default)
target_link_libraries(cuda_emulator PRIVATE gpu_emulator tensorops_cuda_headers)
target_compile_definitions(cuda_emulator PRIVATE
  EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}" EMULATOR_TARGET="${CMAKE_CURRENT_SOURCE_DIR}/emulator/target.h")
# cuDNN is several files, which the plugin opens together.
file(MAKE_DIRECTORY ${emulator_folder})
foreach(part "" _graph _engines_precompiled _engines_runtime_compiled _heuristic _ops)
  file(CREATE_LINK libcuda.so.1 ${emulator_folder}/libcudnn${part}.so.9 SYMBOLIC)
endforeach()

add_test(NAME cuda_fault COMMAND test_cuda_driver [fault])
set(tests cuda_driver cuda_fault)
if(TENSOROPS_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME cuda_python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/python
    COMMAND ${Python_EXECUTABLE} -B -m pytest -o "pythonpath=. '${PROJECT_BINARY_DIR}/python'" cuda)
  list(APPEND tests cuda_python)
endif()
foreach(script absent cache can_fail card_script libraries)
  add_test(NAME cuda_${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  list(APPEND tests cuda_${script})
endforeach()
add_test(NAME cuda_cublaslt COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/vendors.sh cublaslt matmul)
add_test(NAME cuda_cudnn COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/vendors.sh cudnn conv conv_transpose attention)
add_test(NAME cuda_cusolver COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/cusolver.sh)
set_tests_properties(cuda_cublaslt cuda_cudnn cuda_cusolver PROPERTIES SKIP_RETURN_CODE 77)
list(APPEND tests cuda_cublaslt cuda_cudnn cuda_cusolver)

tensorops_add_gpu_tests(cuda EMULATOR=${emulator_folder} LD_LIBRARY_PATH=${emulator_folder}
  EMULATOR_LIBRARY=$<TARGET_FILE:cuda_emulator> TENSOROPS_CUBLASLT=libcuda.so.1 TENSOROPS_CUDNN=libcuda.so.1
  TENSOROPS_CUSOLVER=libcuda.so.1 TENSOROPS_NCCL=libcuda.so.1
  TENSOROPS_NVRTC=${emulator_folder}/libcuda.so.1 TENSOROPS_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

# Its own cache, so that no kernel gets in without having passed the real compiler.
find_package(CUDAToolkit REQUIRED)
set_property(TEST cuda_kernels cuda_large_chains APPEND PROPERTY ENVIRONMENT
  TENSOROPS_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/checked-cache EMULATOR_REAL_NVRTC=$<TARGET_FILE:CUDA::nvrtc>)

# The real cuDNN judges the graphs that the stand-in was given.
find_library(TENSOROPS_CUDNN_LIBRARY NAMES cudnn_graph libcudnn_graph.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(TENSOROPS_CUDNN_HEADERS AND TENSOROPS_CUDNN_LIBRARY)
  add_executable(cudnn_graphs cudnn_graphs.cpp)
  target_link_libraries(cudnn_graphs PRIVATE tensorops_options tensorops_cuda_headers ${TENSOROPS_CUDNN_LIBRARY})
  set(graphs ${CMAKE_CURRENT_BINARY_DIR}/cudnn-graphs.txt)
  cmake_path(GET TENSOROPS_CUDNN_LIBRARY PARENT_PATH cudnn_folder)
  add_test(NAME cuda_real_cudnn COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/real_cudnn.sh
    $<TARGET_FILE:cudnn_graphs> ${graphs} ${cudnn_folder} ${CMAKE_C_COMPILER})
  set_tests_properties(cuda_real_cudnn PROPERTIES
    LABELS cuda FIXTURES_REQUIRED cudnn_graphs ENVIRONMENT SOURCE=${PROJECT_SOURCE_DIR})
  set_tests_properties(cuda_cudnn PROPERTIES FIXTURES_SETUP cudnn_graphs)
  set_property(TEST cuda_cudnn APPEND PROPERTY ENVIRONMENT GRAPHS=${graphs})
endif()

set_property(TEST cuda_libraries APPEND PROPERTY ENVIRONMENT C_COMPILER=${CMAKE_C_COMPILER})
if(TENSOROPS_BUILD_PYTHON)
  set_property(TEST cuda_libraries APPEND PROPERTY ENVIRONMENT PYTHON=${Python_EXECUTABLE})
endif()

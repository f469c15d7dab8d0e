if(NOT TARGET tensorops_cuda)
  add_test(NAME cuda COMMAND the-plugin-is-not-built)
  set_tests_properties(cuda PROPERTIES DISABLED ON LABELS cuda)
  return()
endif()

# run_on_gpu runs these two programs on a real card. CTest runs them on the emulator.
tensorops_add_test(cuda_kernels SOURCES kernels_test.cpp LIBRARIES tensorops_check LABELS cuda)
tensorops_add_test(cuda_streams SOURCES streams_test.cpp ../api/support.cpp
  LIBRARIES tensorops_cuda_headers dlpack::dlpack ${CMAKE_DL_LIBS} LABELS cuda)

find_package(Boost QUIET CONFIG COMPONENTS context)
if(NOT TARGET Boost::context)
  message(STATUS "The CUDA emulator is not built: it needs Boost.Context")
  set_tests_properties(cuda_kernels cuda_streams PROPERTIES DISABLED ON)
  return()
endif()

# One library stands in for both the driver and NVRTC. It is never installed.
add_library(cuda_emulator SHARED
  emulator/contexts.cpp emulator/grid.cpp emulator/launch.cpp emulator/memory.cpp emulator/nvrtc.cpp
  emulator/streams.cpp)
set(emulator_folder ${CMAKE_CURRENT_BINARY_DIR}/driver)
set_target_properties(cuda_emulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${emulator_folder} CXX_VISIBILITY_PRESET default)
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cuda_emulator PRIVATE tensorops_options tensorops_cuda_headers Boost::context ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_emulator PRIVATE
  EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}" EMULATOR_TARGET="${CMAKE_CURRENT_SOURCE_DIR}/emulator/target.h")

add_test(NAME cuda_conformance COMMAND tensorops_program check --backend cuda)
add_test(NAME cuda_numerics COMMAND test_numerics ~[huge])
add_test(NAME cuda_fault COMMAND test_cuda_streams [fault])
set(tests cuda_kernels cuda_streams cuda_conformance cuda_numerics cuda_fault)
if(TENSOROPS_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME cuda_python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/python
    COMMAND ${Python_EXECUTABLE} -B -m pytest -o "pythonpath=. '${PROJECT_BINARY_DIR}/python'" cuda)
  list(APPEND tests cuda_python)
endif()
foreach(script absent cache can_fail example)
  add_test(NAME cuda_${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  list(APPEND tests cuda_${script})
endforeach()

set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} EMULATOR=${emulator_folder}
  LD_LIBRARY_PATH=${emulator_folder} TENSOROPS_NVRTC=${emulator_folder}/libcuda.so.1 OMP_WAIT_POLICY=passive)
set_tests_properties(${tests} PROPERTIES LABELS cuda
  ENVIRONMENT "${environment};TENSOROPS_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")

# Its own cache, so that no kernel gets in without having passed the real compiler.
find_package(CUDAToolkit REQUIRED)
set_tests_properties(cuda_kernels PROPERTIES ENVIRONMENT
  "${environment};TENSOROPS_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/checked-cache;EMULATOR_REAL_NVRTC=$<TARGET_FILE:CUDA::nvrtc>")
set_tests_properties(cuda_kernels cuda_conformance PROPERTIES COST 1000) # the longest start first

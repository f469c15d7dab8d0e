# What the tests of CUDA and of Metal share. TEST_DEVICE tells these programs which to run on.
foreach(name kernels streams)
  add_executable(test_gpu_${name} ${name}_test.cpp)
  target_link_libraries(test_gpu_${name} PRIVATE gpu_test_support)
  tensorops_test_code(test_gpu_${name})
endforeach()
target_link_libraries(test_gpu_kernels PRIVATE tensorops_check)
target_sources(test_gpu_kernels PRIVATE rows_test.cpp sorting_test.cpp)

add_executable(test_gpu_graphs chains_test.cpp graph_support.cpp plans_test.cpp)
target_link_libraries(test_gpu_graphs PRIVATE gpu_test_support graph_test_support ${CMAKE_DL_LIBS})
tensorops_test_code(test_gpu_graphs)

add_library(gpu_test_support STATIC support.cpp)
tensorops_test_code(gpu_test_support)
target_link_libraries(gpu_test_support PUBLIC test_support tensorops_options dlpack::dlpack Catch2::Catch2WithMain)

find_package(Boost QUIET CONFIG COMPONENTS context)
if(TARGET Boost::context)
  add_library(gpu_emulator STATIC emulator/counts.cpp emulator/grid.cpp emulator/source.cpp)
  target_include_directories(gpu_emulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(gpu_emulator PUBLIC tensorops_options ${CMAKE_DL_LIBS} PRIVATE Boost::context)
  target_compile_definitions(gpu_emulator PRIVATE EMULATOR_LINKER="${CMAKE_LINKER}")
else()
  message(STATUS "The GPU emulators are not built: they need Boost.Context")
endif()

# tensorops_add_gpu_tests(<device> <environment>...) runs those programs, the conformance tests and the example on
# an emulator, and gives the tests in the caller's list `tests` the same environment and label.
function(tensorops_add_gpu_tests device)
  add_test(NAME ${device}_conformance COMMAND tensorops_program check --backend ${device})
  add_test(NAME ${device}_kernels COMMAND test_gpu_kernels)
  add_test(NAME ${device}_streams COMMAND test_gpu_streams)
  add_test(NAME ${device}_graphs COMMAND test_gpu_graphs ~[large])
  add_test(NAME ${device}_large_chains COMMAND test_gpu_graphs [large])
  add_test(NAME ${device}_numerics COMMAND test_numerics ~[huge])
  add_test(NAME ${device}_example COMMAND bash ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/example.sh)
  foreach(name conformance kernels streams graphs large_chains numerics example)
    list(APPEND tests ${device}_${name})
  endforeach()
  set(environment
    SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} TEST_DEVICE=${device} OMP_WAIT_POLICY=passive
    EMULATOR_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels ${ARGN})
  set_tests_properties(${tests} PROPERTIES LABELS ${device} ENVIRONMENT "${environment}")
  set_tests_properties(${device}_conformance ${device}_kernels PROPERTIES COST 1000) # the longest start first
endfunction()

# What the library must survive in its host. docs/embedding.md has the promises.
set(tests)
macro(add_faults_test name)
  tensorops_add_test(faults_${name} ${ARGN})
  list(APPEND tests faults_${name})
endmacro()

# It is linked to libstdc++ only if it needs that, as a host in C would not be.
function(add_host name source)
  add_executable(${name} ${source} ../support/heap.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE tensorops_options Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -fno-exceptions)
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize) # a sanitizer looks for its functions when the program starts
    target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
  endif()
  add_dependencies(test_faults_hosts ${name})
endfunction()

find_package(Threads REQUIRED)
set(sources threads_test.cpp plan_threads_test.cpp team_test.cpp)
set(threading "/platform/(affinity|fork|openmp|parallel|team|thread_count|thread_probe|worker_pool)[.]cpp")
add_faults_test(threads SOURCES ${sources} "$<FILTER:$<TARGET_OBJECTS:tensorops>,INCLUDE,${threading}>"
  LIBRARIES api_test_support graph_test_support tensorops_platform
            $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
set_property(SOURCE ${sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON) # that was made without OpenMP
# In the other tests a thread that waits goes to sleep at once.
add_test(NAME faults_spinning COMMAND ${CMAKE_COMMAND} -E env --unset=OMP_WAIT_POLICY
  ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:test_faults_threads> [team])
list(APPEND tests faults_spinning)

add_faults_test(huge SOURCES huge_test.cpp ../conformance/evaluate.cpp LIBRARIES tensorops_check)

add_faults_test(hosts
  SOURCES hosts_test.cpp plugins_test.cpp quota_test.cpp
          ${PROJECT_SOURCE_DIR}/src/platform/affinity.cpp ${PROJECT_SOURCE_DIR}/src/platform/fork.cpp
          ${PROJECT_SOURCE_DIR}/src/platform/system.cpp ${PROJECT_SOURCE_DIR}/src/platform/thread_count.cpp
  LIBRARIES api_test_support tensorops_base ${CMAKE_DL_LIBS})
add_host(faults_host host.cpp)
target_compile_definitions(test_faults_hosts PRIVATE AWKWARD_HOST="$<TARGET_FILE:faults_host>")

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  add_host(faults_starved_host starved_host.cpp)
  target_compile_definitions(test_faults_hosts PRIVATE STARVED_HOST="$<TARGET_FILE:faults_starved_host>")

  # Programs of their own, since one replaces malloc and the other write.
  add_faults_test(memory
    SOURCES constants_shortage_test.cpp growth_test.cpp ops_shortage_test.cpp plans_shortage_test.cpp
            gradients_shortage_test.cpp scope_shortage_test.cpp shortage.cpp shortage_test.cpp ../support/heap.cpp
    LIBRARIES graph_test_support tensorops_check tensorops::headers dlpack::dlpack)
  add_faults_test(disk SOURCES disk_test.cpp ${PROJECT_SOURCE_DIR}/src/backends/cuda/disk_cache.cpp
    LIBRARIES api_test_support tensorops_platform)

  set(read_only_home bash ${CMAKE_CURRENT_SOURCE_DIR}/read_only_home.sh)
  add_test(NAME faults_home COMMAND ${read_only_home} 0 $<TARGET_FILE:tensorops_program> check --backend
    $<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,sse2,neon> negative)
  add_test(NAME faults_home_cuda COMMAND ${read_only_home} 1 $<TARGET_FILE:test_gpu_streams> [event])
  list(APPEND tests faults_home faults_home_cuda)
  if(TARGET cuda_emulator)
    set(emulator $<TARGET_FILE_DIR:cuda_emulator>)
    set_tests_properties(faults_home_cuda PROPERTIES ENVIRONMENT
      "TEST_DEVICE=cuda;EMULATOR=${emulator};TENSOROPS_NVRTC=${emulator}/libcuda.so.1")
  else()
    set_tests_properties(faults_home_cuda PROPERTIES DISABLED ON)
  endif()
  set_tests_properties(faults_home faults_home_cuda PROPERTIES SKIP_RETURN_CODE 77)
else()
  add_test(NAME faults_shortages COMMAND these-need-linux)
  set_tests_properties(faults_shortages PROPERTIES DISABLED ON)
  list(APPEND tests faults_shortages)
endif()

set_tests_properties(${tests} PROPERTIES LABELS faults)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT
  OMP_WAIT_POLICY=passive SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR})
# Catch2's summary when it has skipped every test case. Its status then is also that of four failures.
set_tests_properties(${tests} PROPERTIES SKIP_REGULAR_EXPRESSION "test cases: +[0-9]+ \\| +[0-9]+ skipped\n")

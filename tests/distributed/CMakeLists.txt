# It needs no MPI, so it also runs on a real card with the real NCCL.
if(TARGET tensorops_nccl)
  add_executable(test_nccl_one_rank nccl_one_rank_test.cpp support.cpp)
  target_link_libraries(test_nccl_one_rank PRIVATE graph_test_support tensorops_base ${CMAKE_DL_LIBS})
  tensorops_test_code(test_nccl_one_rank)
  add_dependencies(test_nccl_one_rank tensorops_cuda tensorops_nccl)
endif()

if(NOT TARGET tensorops_mpi)
  add_test(NAME mpi COMMAND the-module-is-not-built)
  set_tests_properties(mpi PROPERTIES DISABLED ON LABELS mpi)
  return()
endif()
find_package(MPI REQUIRED COMPONENTS C)

# Every rank runs all the cases that are asked for, in one order. TEST_DEVICE says where.
add_library(mpi_cases OBJECT
  agreement_test.cpp collectives_test.cpp graph_test.cpp large_test.cpp support.cpp ../support/heap.cpp)
target_link_libraries(mpi_cases PUBLIC graph_test_support ${CMAKE_DL_LIBS})
tensorops_test_code(mpi_cases)
add_executable(test_mpi nccl_test.cpp wrapping_test.cpp)
tensorops_test_code(test_mpi)
set_target_properties(test_mpi PROPERTIES DISABLE_PRECOMPILE_HEADERS ON) # an MPI may bring -pthread
target_link_libraries(test_mpi PRIVATE mpi_cases tensorops_mpi_library)

set_source_files_properties(large_test.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

add_executable(mpi_endings endings.c)
add_executable(example_knn_mpi ${PROJECT_SOURCE_DIR}/examples/knn_mpi.c)
add_executable(example_digits_mpi ${PROJECT_SOURCE_DIR}/examples/digits_mpi.c)
# With fewer rows in a batch than there are ranks.
add_executable(example_digits_mpi_sparse ${PROJECT_SOURCE_DIR}/examples/digits_mpi.c)
target_compile_definitions(example_digits_mpi_sparse PRIVATE BATCH=3 EPOCHS=1)
foreach(program mpi_endings example_knn_mpi example_digits_mpi example_digits_mpi_sparse)
  target_link_libraries(${program} PRIVATE tensorops::tensorops tensorops_options)
endforeach()

set(tests "")
function(add_mpi_test name ranks)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${ARGN})
  set(tests ${tests} ${name} PARENT_SCOPE)
endfunction()

foreach(ranks 1 2 3 4)
  add_mpi_test(mpi_${ranks} ${ranks} $<TARGET_FILE:test_mpi> ~[large])
endforeach()
add_mpi_test(mpi_large 2 $<TARGET_FILE:test_mpi> [large])
add_mpi_test(mpi_own_start 4 $<TARGET_FILE:test_mpi> [own_start])
foreach(script endings digits_example)
  add_test(NAME mpi_${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  list(APPEND tests mpi_${script})
endforeach()

# The module again: as it is without glibc, and with MPICH. These are never installed.
function(add_other_modules name)
  get_target_property(folder tensorops_mpi SOURCE_DIR)
  add_library(${name}_common OBJECT ${folder}/membership.cpp ${folder}/mismatch.cpp ${folder}/transport.cpp)
  target_link_libraries(${name}_common PUBLIC tensorops_options tensorops_base ${name}_library)
  foreach(module IN LISTS ARGN)
    add_library(${module} MODULE ${folder}/library.cpp)
    target_link_libraries(${module} PRIVATE ${name}_common)
    target_compile_definitions(${module} PRIVATE $<$<STREQUAL:${module},${name}_without_on_exit>:TOPS_WITHOUT_ON_EXIT>)
    set_target_properties(${module} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  endforeach()
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(openmpi_library ALIAS tensorops_mpi_library)
  add_other_modules(openmpi openmpi_without_on_exit)
  foreach(build without_on_exit mpich)
    add_test(NAME mpi_${build} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/other_builds.sh ${build})
    list(APPEND tests mpi_${build})
  endforeach()

  # Where Debian puts MPICH, beside Open MPI.
  find_program(TENSOROPS_MPICH_EXEC mpiexec.mpich)
  find_path(TENSOROPS_MPICH_HEADERS mpich/mpi.h)
  find_library(TENSOROPS_MPICH_LIBRARY mpich)
  if(TENSOROPS_MPICH_EXEC AND TENSOROPS_MPICH_HEADERS AND TENSOROPS_MPICH_LIBRARY)
    add_library(mpich_library INTERFACE)
    target_include_directories(mpich_library SYSTEM INTERFACE ${TENSOROPS_MPICH_HEADERS}/mpich)
    target_compile_definitions(mpich_library INTERFACE MPICH_SKIP_MPICXX)
    target_link_libraries(mpich_library INTERFACE ${TENSOROPS_MPICH_LIBRARY})
    add_other_modules(mpich mpich mpich_without_on_exit)
    add_executable(test_mpi_unlinked)
    target_link_libraries(test_mpi_unlinked PRIVATE mpi_cases)
  else()
    set_tests_properties(mpi_mpich PROPERTIES DISABLED ON)
  endif()
endif()

if(TENSOROPS_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(pytest ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider -o "pythonpath='${PROJECT_BINARY_DIR}/python'")
  add_mpi_test(mpi_python 3 ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_ranks.py)
  add_test(NAME mpi_knn_example COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_knn_example.py)
  list(APPEND tests mpi_knn_example)
endif()

# A stand-in for NCCL, which moves the CUDA emulator's memory through MPI. It is never installed.
if(TARGET tensorops_nccl AND TARGET cuda_emulator)
  add_library(nccl_emulator SHARED nccl_emulator.cpp)
  set_target_properties(nccl_emulator PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} CXX_VISIBILITY_PRESET default)
  target_include_directories(nccl_emulator SYSTEM PRIVATE ${TENSOROPS_NCCL_HEADERS})
  target_include_directories(nccl_emulator PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(nccl_emulator PRIVATE cuda_emulator tensorops_options tensorops_cuda_headers tensorops_mpi_library)
  add_mpi_test(mpi_nccl 3 $<TARGET_FILE:test_mpi> [device],[nccl])
  add_test(NAME nccl_one_rank COMMAND test_nccl_one_rank)
  set_tests_properties(nccl_one_rank PROPERTIES LABELS mpi)
endif()

# The MPIs' settings: any user, more ranks than cores, and no network.
set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} MPIEXEC=${MPIEXEC_EXECUTABLE}
  MPICH_EXEC=${TENSOROPS_MPICH_EXEC} UCX_TLS=self,posix
  OMP_NUM_THREADS=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none)
# Ranks wait for one another by spinning, so they are slow beside another test.
set_tests_properties(${tests} PROPERTIES LABELS mpi ENVIRONMENT "${environment}" TIMEOUT 600 RUN_SERIAL ON)
if(TARGET nccl_emulator)
  set(driver $<TARGET_FILE_DIR:cuda_emulator>)
  set_property(TEST mpi_nccl nccl_one_rank APPEND PROPERTY ENVIRONMENT
    TEST_DEVICE=cuda LD_LIBRARY_PATH=${driver} TENSOROPS_NVRTC=${driver}/libcuda.so.1
    TENSOROPS_CUBLASLT=libcuda.so.1 TENSOROPS_CUDNN=libcuda.so.1 TENSOROPS_CUSOLVER=libcuda.so.1
    TENSOROPS_NCCL=$<TARGET_FILE:nccl_emulator> TENSOROPS_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/backends/cuda/cache)
endif()

# The manual's code, links and names.
if(NOT TENSOROPS_BUILD_PYTHON OR CMAKE_CROSSCOMPILING)
  add_test(NAME docs COMMAND the-python-package-is-not-built)
  set_tests_properties(docs PROPERTIES DISABLED ON LABELS docs)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

add_test(NAME docs WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${Python_EXECUTABLE} -B -m pytest -o "pythonpath=. '${PROJECT_BINARY_DIR}/python'")
# Open MPI's settings: one process, with no daemon and no network.
set(environment
  BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} CFLAGS=${CMAKE_C_FLAGS} HAS_MPI=$<TARGET_EXISTS:tensorops_mpi>
  OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self)
set_tests_properties(docs PROPERTIES LABELS docs ENVIRONMENT "${environment}")

set(TENSOROPS_MPI AUTO CACHE STRING "Whether to build the MPI module: ON, OFF, or AUTO if MPI is there")
tensorops_find_optional(TENSOROPS_MPI MPI 3 COMPONENTS C)
# FindMPI makes its target even when it finds nothing.
if(NOT TENSOROPS_MPI OR NOT MPI_C_FOUND)
  message(STATUS "The MPI module is not built")
  return()
endif()

# The C library alone, from C++.
add_library(tensorops_mpi_library INTERFACE)
target_link_libraries(tensorops_mpi_library INTERFACE MPI::MPI_C)
target_compile_definitions(tensorops_mpi_library INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

add_library(tensorops_mpi MODULE library.cpp membership.cpp mismatch.cpp transport.cpp)
target_link_libraries(tensorops_mpi PRIVATE tensorops_options tensorops_base tensorops_mpi_library)
set_target_properties(tensorops_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
tensorops_module(tensorops_mpi transports/mpi)

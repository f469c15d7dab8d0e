target_sources(tensorops PRIVATE affinity.cpp fork.cpp
  agreement.cpp attributes.cpp backward.cpp chains.cpp checks.cpp command.cpp communicator.cpp cpu_tiers.cpp device.cpp
  discovery.cpp dispatch.cpp dlpack.cpp error.cpp forward.cpp frame.cpp gradient.cpp host.cpp in_flight.cpp memory.cpp names.cpp op.cpp
  openmp.cpp operand.cpp parallel.cpp progress.cpp registry.cpp shared_library.cpp stream.cpp static_tls.cpp system.cpp
  team_room.cpp tensor.cpp thread_count.cpp transfer.cpp views.cpp worker_pool.cpp workspace.cpp)

# TLS descriptors are the default on Arm.
include(CheckCompilerFlag)
check_compiler_flag(CXX -mtls-dialect=gnu2 TENSOROPS_HAS_TLS_DIALECT)
if(TENSOROPS_HAS_TLS_DIALECT)
  set_source_files_properties(static_tls.cpp TARGET_DIRECTORY tensorops PROPERTIES COMPILE_OPTIONS -mtls-dialect=gnu2)
endif()

find_package(Threads REQUIRED)
target_link_libraries(tensorops PRIVATE dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
if(OpenMP_CXX_FOUND)
  target_link_libraries(tensorops PRIVATE OpenMP::OpenMP_CXX)
endif()

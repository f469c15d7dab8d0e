target_sources(tensorops PRIVATE
  agreement.cpp attributes.cpp backward.cpp chains.cpp checks.cpp command.cpp communicator.cpp cpu_tiers.cpp device.cpp
  discovery.cpp dispatch.cpp dlpack.cpp error.cpp forward.cpp frame.cpp gradient.cpp host.cpp memory.cpp names.cpp op.cpp
  openmp.cpp operand.cpp parallel.cpp registry.cpp shared_library.cpp stream.cpp system.cpp tensor.cpp thread_count.cpp
  transfer.cpp views.cpp worker_pool.cpp workspace.cpp)

find_package(Threads REQUIRED)
target_link_libraries(tensorops PRIVATE dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
if(OpenMP_CXX_FOUND)
  target_link_libraries(tensorops PRIVATE OpenMP::OpenMP_CXX)
endif()

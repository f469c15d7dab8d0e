# A user's project, which takes tensorops installed or, given TENSOROPS_SOURCE, as a subdirectory.
cmake_minimum_required(VERSION 3.21)
project(consumer C)

if(TENSOROPS_SOURCE)
  add_subdirectory(${TENSOROPS_SOURCE} tensorops EXCLUDE_FROM_ALL)
else()
  find_package(tensorops 1 REQUIRED)
  message(STATUS "plugins go in ${tensorops_PLUGIN_DIR}")
endif()

add_executable(first ../../../examples/first.c)
target_link_libraries(first PRIVATE tensorops::tensorops)

add_executable(open_library open_library.c)
target_link_libraries(open_library PRIVATE tensorops::headers ${CMAKE_DL_LIBS})

# A user's project. It takes tensorops from the folder TENSOROPS_SOURCE, from the URL TENSOROPS_GIT, or installed.
cmake_minimum_required(VERSION 3.21)
project(consumer C)

if(TENSOROPS_SOURCE)
  add_subdirectory(${TENSOROPS_SOURCE} tensorops)
elseif(TENSOROPS_GIT)
  include(FetchContent)
  FetchContent_Declare(tensorops GIT_REPOSITORY ${TENSOROPS_GIT} GIT_TAG ${TENSOROPS_TAG})
  FetchContent_MakeAvailable(tensorops)
else()
  find_package(tensorops 1 REQUIRED)
  message(STATUS "plugins go in ${tensorops_PLUGIN_DIR}")
endif()

add_executable(first ../../../examples/first.c)
target_link_libraries(first PRIVATE tensorops::tensorops)

add_executable(open_library open_library.c)
target_link_libraries(open_library PRIVATE tensorops::headers ${CMAKE_DL_LIBS})

include(GNUInstallDirs)
add_executable(knn ../../../examples/knn.c)
target_link_libraries(knn PRIVATE tensorops::tensorops)
set_target_properties(knn PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS knn)

# In a search path, the folder of the program itself.
set(tensorops_origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

add_library(tensorops_catalogue STATIC catalogue.cpp)
target_link_libraries(tensorops_catalogue PUBLIC tensorops tensorops_options)

add_subdirectory(check)
add_subdirectory(generate)

add_executable(tensorops_program main.cpp check_command.cpp info_command.cpp ops_command.cpp)
target_link_libraries(tensorops_program PRIVATE tensorops_catalogue tensorops_check)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE lib_from_bin)
set_target_properties(tensorops_program PROPERTIES
  OUTPUT_NAME tensorops
  INSTALL_RPATH ${tensorops_origin}/${lib_from_bin})
install(TARGETS tensorops_program)

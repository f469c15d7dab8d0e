add_executable(tensorops_program)
tensorops_add_folder(tensorops_program)
target_link_libraries(tensorops_program PRIVATE tensorops_tools_common tensorops_check CLI11::CLI11)
tensorops_optimise_lightly(tensorops_program)
add_dependencies(tensorops_program tensorops ${modules}) # or it would check modules that are out of date

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE lib_from_bin)
set_target_properties(tensorops_program PROPERTIES
  OUTPUT_NAME tensorops
  INSTALL_RPATH ${tensorops_origin}/${lib_from_bin})
tensorops_install(tensorops_program program)

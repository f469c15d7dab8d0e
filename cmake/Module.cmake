# tensorops_module(<target> <file name>) makes a MODULE library one of the plugins that ship beside the library.
# The global property TENSOROPS_MODULES lists them.
function(tensorops_module target name)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tensorops)
  # Anything else that it exported could stand in for the host's own copy, on a processor without the instructions.
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/module.map" "LINKER:-z,nodelete")
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tensorops)
  set_property(GLOBAL APPEND PROPERTY TENSOROPS_MODULES ${target})
endfunction()

# Zig's linker makes no bundles, and dlopen takes a library as well.
if(TENSOROPS_ZIG)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -dynamiclib)
endif()

# Apple's linker takes the names to export. Zig's does not, and leaves that to the symbols' visibility.
function(tensorops_apple_exports target pattern)
  include(CheckLinkerFlag)
  check_linker_flag(C "LINKER:-exported_symbol,_main" TENSOROPS_LINKER_TAKES_EXPORTS)
  if(TENSOROPS_LINKER_TAKES_EXPORTS)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,${pattern}")
  endif()
endfunction()

# tensorops_find_optional(<choice> <package> <version> <argument>...) finds what a module needs, as the variable
# <choice> says: ON, OFF, or AUTO if it is there. A macro, so that the caller sees what find_package sets.
macro(tensorops_find_optional choice package version)
  if(${choice} STREQUAL AUTO AND NOT CMAKE_CROSSCOMPILING)
    find_package(${package} ${version} QUIET ${ARGN})
  elseif(${choice} AND NOT ${choice} STREQUAL AUTO)
    find_package(${package} ${version} REQUIRED ${ARGN})
  endif()
endmacro()

# tensorops_install(<target> <component> <argument>...). Inside another project, all is in its default component.
function(tensorops_install target component)
  if(NOT PROJECT_IS_TOP_LEVEL)
    set(component ${CMAKE_INSTALL_DEFAULT_COMPONENT_NAME})
  endif()
  install(TARGETS ${target} ${ARGN} COMPONENT ${component})
endfunction()

# tensorops_module(<target> <name>) makes a MODULE library one of those that ship in tensorops/, beside the library.
# The global property TENSOROPS_MODULES lists them. Each is an install component, under the last part of its name.
function(tensorops_module target path)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH folder)
  set_target_properties(${target} PROPERTIES
    TENSOROPS_FOLDER "${folder}" PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tensorops/${folder})
  # Anything else that it exported could stand in for the host's own copy, on a processor without the instructions.
  if(APPLE)
    tensorops_apple_exports(${target} "_tops_*_open")
  else()
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/module.map" "LINKER:-z,nodelete")
  endif()
  tensorops_install(${target} ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tensorops/${folder})
  set_property(GLOBAL APPEND PROPERTY TENSOROPS_MODULES ${target})
  set_property(GLOBAL APPEND_STRING PROPERTY TENSOROPS_MODULE_LINES "${path} ${target}\n")
endfunction()

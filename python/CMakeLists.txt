# The Python package. In the build tree it is importable with PYTHONPATH=<build>/python; the install component
# `python` is the content of the wheel.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tensorops)

tensorops_glob(native_sources src/*.cpp)
nanobind_add_module(tensorops_native NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(tensorops_native PRIVATE tensorops tensorops_options dlpack::dlpack)
tensorops_precompile(tensorops_native nanobind/nanobind.h)
set_target_properties(tensorops_native PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/lib)

file(GLOB sources CONFIGURE_DEPENDS tensorops/*.py tensorops/*.pyi tensorops/py.typed)
file(MAKE_DIRECTORY ${package})
file(GLOB old_links ${package}/*.py) # a source may have been renamed since
if(old_links)
  file(REMOVE ${old_links})
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# The stub lists the built-in ops, whatever plugins this machine has. The library opens the modules, so those must
# not be half written.
add_custom_command(OUTPUT ${package}/ops.pyi
  COMMAND ${CMAKE_COMMAND} -E env --unset=TENSOROPS_PLUGIN_PATH PYTHONPATH=${PROJECT_BINARY_DIR}/python
          ${Python_EXECUTABLE} -B -m tensorops._stubs ${package}/ops.pyi
  DEPENDS tensorops tensorops_native ${modules} ${sources} VERBATIM)
add_custom_target(tensorops_python ALL DEPENDS ${package}/ops.pyi)

# A wheel cannot hold links, so the library goes in once, under its SONAME. Discovery finds the modules beside it.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tensorops_native LIBRARY DESTINATION tensorops ${in_wheel})
install(FILES ${sources} ${package}/ops.pyi DESTINATION tensorops ${in_wheel})
install(PROGRAMS $<TARGET_FILE:tensorops> RENAME $<TARGET_SONAME_FILE_NAME:tensorops> DESTINATION tensorops/lib
  ${in_wheel})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tensorops ${in_wheel})
foreach(module IN LISTS modules)
  get_target_property(folder ${module} TENSOROPS_FOLDER)
  install(TARGETS ${module} LIBRARY DESTINATION tensorops/lib/tensorops/${folder} ${in_wheel})
endforeach()

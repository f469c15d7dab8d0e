# The freeze: see docs/internals/abi.md.

add_executable(abi_client v1/client.c)
target_link_libraries(abi_client PRIVATE $<LINK_ONLY:tensorops>)
add_library(abi_plugin MODULE v1/plugin.c)
foreach(target abi_client abi_plugin)
  target_include_directories(${target} BEFORE PRIVATE v1/include)
  target_link_libraries(${target} PRIVATE tensorops_options)
endforeach()
set(plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
set_target_properties(abi_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${plugins})
add_dependencies(abi_client abi_plugin)

add_test(NAME abi_v1 COMMAND abi_client)
set_tests_properties(abi_v1 PROPERTIES LABELS abi ENVIRONMENT TENSOROPS_PLUGIN_PATH=${plugins})

# Today's client, with a plugin that was built before there were complex types.
add_executable(abi_complex_client complex/client.c)
target_link_libraries(abi_complex_client PRIVATE tensorops::tensorops tensorops_options)
add_library(abi_complex_plugin MODULE complex/plugin.c)
target_include_directories(abi_complex_plugin BEFORE PRIVATE v1/include)
target_link_libraries(abi_complex_plugin PRIVATE tensorops_options)
set_target_properties(abi_complex_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${plugins}-complex)
add_dependencies(abi_complex_client abi_complex_plugin)
add_test(NAME abi_complex COMMAND abi_complex_client)
set_tests_properties(abi_complex PROPERTIES
  LABELS abi SKIP_RETURN_CODE 77 ENVIRONMENT TENSOROPS_PLUGIN_PATH=${plugins}-complex)

find_package(Python COMPONENTS Interpreter)
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT Python_FOUND)
  add_test(NAME abi_baselines COMMAND needs-a-native-linux-build-and-python)
  set_tests_properties(abi_baselines PROPERTIES DISABLED ON LABELS abi)
  return()
endif()

add_executable(abi_schemas schemas.c)
target_link_libraries(abi_schemas PRIVATE tensorops::tensorops tensorops_options)

# abidiff reads the entry points' types from their debug information.
file(GLOB entry_points ${PROJECT_SOURCE_DIR}/capi/*.cpp)
set_property(SOURCE ${entry_points} TARGET_DIRECTORY tensorops APPEND PROPERTY COMPILE_OPTIONS -g)
set_property(SOURCE ${entry_points} TARGET_DIRECTORY tensorops PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# The library with real breaks in it, for the checks to catch. It has today's objects but for two, which are built
# from edited copies of their sources.
set(broken ${CMAKE_CURRENT_BINARY_DIR}/broken)
set(edited_files include/tensorops/tensorops.h capi/streams.cpp src/ops/indexing/sorting.cpp)
foreach(file IN LISTS edited_files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${broken}/${folder})
  add_custom_command(OUTPUT ${broken}/${file}
    COMMAND sed -f ${CMAKE_CURRENT_SOURCE_DIR}/breaks.sed ${PROJECT_SOURCE_DIR}/${file} > ${broken}/${file}
    DEPENDS breaks.sed ${PROJECT_SOURCE_DIR}/${file} VERBATIM)
endforeach()
list(TRANSFORM edited_files PREPEND ${broken}/)
add_library(abi_broken SHARED ${edited_files}
  "$<FILTER:$<TARGET_OBJECTS:tensorops>,EXCLUDE,/(capi/streams|src/ops/indexing/sorting)[.]cpp>")
set_property(SOURCE ${broken}/capi/streams.cpp PROPERTY COMPILE_OPTIONS -g)
set_property(SOURCE ${broken}/capi/streams.cpp PROPERTY INCLUDE_DIRECTORIES ${broken}/include ${PROJECT_SOURCE_DIR}/capi)
foreach(property LINK_LIBRARIES LINK_OPTIONS SOVERSION)
  get_target_property(value tensorops ${property})
  set_target_properties(abi_broken PROPERTIES ${property} "${value}")
endforeach()
set_target_properties(abi_broken PROPERTIES OUTPUT_NAME tensorops LIBRARY_OUTPUT_DIRECTORY ${broken})

set(environment
  BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} LIBRARY=$<TARGET_FILE:tensorops> BROKEN=${broken}
  CLIENT=$<TARGET_FILE:abi_client> PLUGINS=${plugins} SCHEMAS=$<TARGET_FILE:abi_schemas>)
foreach(name baselines can_fail)
  add_test(NAME abi_${name} COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(abi_${name} PROPERTIES LABELS abi ENVIRONMENT "${environment}")
endforeach()

add_custom_target(record_abi VERBATIM
  COMMAND ${CMAKE_COMMAND} -E env ${environment} ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/record.py)
add_dependencies(record_abi abi_schemas)

# Plugins for the tests. They are kept out of lib/tensorops, so that nothing else finds them.
function(add_test_plugin folder name source)
  set(target api_plugin_${name})
  add_library(${target} MODULE ${source})
  target_link_libraries(${target} PRIVATE tensorops_options tensorops_layout)
  target_compile_definitions(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  add_dependencies(api_host ${target})
endfunction()

add_executable(api_host host.cpp)
target_include_directories(api_host PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(api_host PRIVATE tensorops_options ${CMAKE_DL_LIBS})

# C++ helpers over the C API.
add_library(test_support STATIC api.cpp)
tensorops_test_code(test_support)
target_link_libraries(test_support PUBLIC tensorops Catch2::Catch2WithMain)

# A test that links this also has the host program and the plugins.
add_library(api_test_support OBJECT find_plugins.cpp)
tensorops_test_code(api_test_support)
target_link_libraries(api_test_support PUBLIC test_support)
target_compile_definitions(api_test_support PUBLIC
  BINARY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" LIBRARY_FILE="$<TARGET_FILE:tensorops>"
  HOST_PROGRAM="$<TARGET_FILE:api_host>" EMULATOR="$<JOIN:${CMAKE_CROSSCOMPILING_EMULATOR}, >")
add_dependencies(api_test_support api_host)

add_test_plugin(plugins probe plugins/probe.cpp)
add_test_plugin(plugins mock_device plugins/mock_device.cpp)
add_test_plugin(plugins softshrink ${PROJECT_SOURCE_DIR}/examples/plugin/softshrink.c)
add_test_plugin(namesakes namesake plugins/namesake.cpp)
add_test_plugin(preparing preparing plugins/preparing.cpp)
add_test_plugin(forms forms plugins/forms.cpp)
add_test_plugin(variants variant plugins/variant.c)
add_test_plugin(variants no_entry plugins/variant.c tops_plugin_open=another_name)

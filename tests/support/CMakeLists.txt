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

# A test that links this has the host program and the plugins.
add_library(api_test_support OBJECT find_plugins.cpp support.cpp)
target_include_directories(api_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(api_test_support PUBLIC tensorops tensorops_options Catch2::Catch2WithMain)
target_compile_options(api_test_support PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_compile_definitions(api_test_support PUBLIC
  BINARY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" LIBRARY_FILE="$<TARGET_FILE:tensorops>"
  HOST_PROGRAM="$<TARGET_FILE:api_host>" EMULATOR="$<JOIN:${CMAKE_CROSSCOMPILING_EMULATOR}, >")
add_dependencies(api_test_support api_host)

tensorops_add_test(api
  SOURCES backward.cpp devices.cpp discovery.cpp dispatch.cpp every_op.cpp overlap.cpp registry.cpp tensors.cpp
          threads.cpp
  LIBRARIES api_test_support dlpack::dlpack ${CMAKE_DL_LIBS})

add_test_plugin(plugins probe plugins/probe.cpp)
add_test_plugin(plugins mock_device plugins/mock_device.cpp)
add_test_plugin(plugins softshrink ${PROJECT_SOURCE_DIR}/examples/plugin/softshrink.c)
add_test_plugin(namesakes namesake plugins/namesake.cpp)
add_test_plugin(variants variant plugins/variant.c)
add_test_plugin(variants no_entry plugins/variant.c tops_plugin_open=another_name)

tensorops_add_test(namesakes SOURCES namesakes_test.cpp LIBRARIES graph_test_support tensorops_headers)
add_dependencies(test_namesakes api_plugin_namesake)
set_tests_properties(namesakes PROPERTIES ENVIRONMENT TENSOROPS_PLUGIN_PATH=${CMAKE_CURRENT_BINARY_DIR}/namesakes)

tensorops_add_test(cancel SOURCES cancel_test.cpp LIBRARIES graph_test_support)
set_tests_properties(cancel PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive TIMEOUT 600)

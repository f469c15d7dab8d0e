# Plugins for the tests. They are kept out of lib/tensorops, so that nothing else finds them.
function(add_test_plugin folder name source)
  set(target api_plugin_${name})
  add_library(${target} MODULE ${source})
  target_link_libraries(${target} PRIVATE tensorops_options tensorops_layout)
  target_compile_definitions(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  add_dependencies(test_api ${target})
endfunction()

tensorops_add_test(api
  SOURCES backward.cpp devices.cpp discovery.cpp dispatch.cpp every_op.cpp find_plugins.cpp overlap.cpp
          registry.cpp support.cpp tensors.cpp threads.cpp
          # A cgroup cannot be set up without privileges, so the quota is read from a made-up tree.
          ${PROJECT_SOURCE_DIR}/src/runtime/system.cpp ${PROJECT_SOURCE_DIR}/src/runtime/thread_count.cpp
  LIBRARIES tensorops_base dlpack::dlpack ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
target_compile_definitions(test_api PRIVATE
  BINARY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" LIBRARY_FILE="$<TARGET_FILE:tensorops>"
  HOST_PROGRAM="$<TARGET_FILE:api_host>" EMULATOR="$<JOIN:${CMAKE_CROSSCOMPILING_EMULATOR}, >")

add_executable(api_host host.cpp)
target_link_libraries(api_host PRIVATE tensorops_options ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
add_dependencies(test_api api_host)

add_test_plugin(plugins probe plugins/probe.cpp)
add_test_plugin(plugins mock_device plugins/mock_device.cpp)
add_test_plugin(plugins softshrink ${PROJECT_SOURCE_DIR}/examples/plugin/softshrink.c)
add_test_plugin(variants variant plugins/variant.c)
add_test_plugin(variants no_entry plugins/variant.c tops_plugin_open=another_name)

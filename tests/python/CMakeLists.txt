if(NOT TENSOROPS_BUILD_PYTHON)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

add_library(python_test_plugin MODULE plugins/handshake.c)
target_link_libraries(python_test_plugin PRIVATE tensorops_options)
set_target_properties(python_test_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)

# Plugins are found once in a process, so the tests that need them run in one of their own.
function(add_pytest name plugin_path)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${Python_EXECUTABLE} -B -m pytest -o "pythonpath=. '${PROJECT_BINARY_DIR}/python'" ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "TENSOROPS_PLUGIN_PATH=${plugin_path}" LABELS python)
endfunction()

add_pytest(python "" --ignore cuda --ignore kernels --ignore namesakes --ignore plugins --ignore peers --ignore test_torch.py --ignore test_torch_ops.py)
add_pytest(python_kernels "" kernels)
# A process chooses its micro-kernels once. These are for processors without VNNI.
add_pytest(python_plain_kernels "" kernels/test_quantised.py)
set_property(TEST python_plain_kernels APPEND PROPERTY ENVIRONMENT TENSOROPS_CPU_FEATURES=none)
add_pytest(python_plugins "$<TARGET_FILE_DIR:api_plugin_probe>:$<TARGET_FILE_DIR:python_test_plugin>" plugins)
add_pytest(python_namesakes "$<TARGET_FILE_DIR:api_plugin_namesake>" namesakes)
add_pytest(python_torch "" test_torch.py test_torch_ops.py peers)
set_tests_properties(python_torch PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED.*PyTorch is not installed")

tensorops_add_test(conformance SOURCES conformance_test.cpp LIBRARIES tensorops_check)

tensorops_add_test(numerics
  SOURCES evaluate.cpp general_test.cpp large_test.cpp masked_test.cpp metric_range_test.cpp network_range_test.cpp
          network_test.cpp numerics_test.cpp padding_test.cpp promotion_test.cpp scalars_test.cpp
  LIBRARIES tensorops_check dlpack::dlpack)

# In a folder of its own, so that only the test of the runner finds it.
add_library(faulty_plugin MODULE faulty_plugin.cpp)
target_link_libraries(faulty_plugin PRIVATE tensorops_options)
set_target_properties(faulty_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)

tensorops_add_test(runner SOURCES runner_test.cpp LIBRARIES tensorops_check)
target_compile_definitions(test_runner PRIVATE FAULTY_PLUGIN_FOLDER="$<TARGET_FILE_DIR:faulty_plugin>")
add_dependencies(test_runner faulty_plugin)

# The processor's maker decides the default, so each way is forced once.
foreach(streaming 0 1)
  add_test(NAME streaming_${streaming} COMMAND test_numerics "results too big for the caches*")
  set_tests_properties(streaming_${streaming} PROPERTIES ENVIRONMENT
                       "TENSOROPS_STREAMING=${streaming};OMP_WAIT_POLICY=passive")
endforeach()

# These use more threads than a small machine has, and idle ones that spin would hold up the rest.
set_tests_properties(conformance numerics runner PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

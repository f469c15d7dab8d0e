add_library(graph_test_support STATIC programs.cpp support.cpp)
target_link_libraries(graph_test_support PUBLIC test_support tensorops_options Catch2::Catch2WithMain)
tensorops_test_code(graph_test_support)

tensorops_add_test(graph
  SOURCES fork_test.cpp fusion_test.cpp gradients_test.cpp plan_test.cpp random_test.cpp recording_test.cpp
    description_test.cpp dynamic_test.cpp sizes_test.cpp scalars_test.cpp checkpoints_test.cpp
    overwrites_test.cpp second_order_test.cpp passes_test.cpp conv_trades_test.cpp
  LIBRARIES graph_test_support nlohmann_json::nlohmann_json)
add_dependencies(test_graph api_plugin_mock_device api_plugin_probe api_plugin_softshrink)
set(environment OMP_WAIT_POLICY=passive TENSOROPS_PLUGIN_PATH=${PROJECT_BINARY_DIR}/tests/support/plugins)
set_tests_properties(graph PROPERTIES ENVIRONMENT "${environment}")

# A program of its own, since it replaces malloc.
tensorops_add_test(graph_ops SOURCES every_op_test.cpp prepare_test.cpp ../support/heap.cpp
  LIBRARIES graph_test_support tensorops_check ${CMAKE_DL_LIBS})
add_dependencies(test_graph_ops api_plugin_preparing)
target_compile_definitions(test_graph_ops PRIVATE PREPARING_PLUGIN="$<TARGET_FILE:api_plugin_preparing>")
set(ops_environment OMP_WAIT_POLICY=passive TENSOROPS_PLUGIN_PATH=$<TARGET_FILE_DIR:api_plugin_preparing>)
set_tests_properties(graph_ops PROPERTIES ENVIRONMENT "${ops_environment}")

# A chain runs on the best tier, so the others need a process each.
if(TENSOROPS_CPU_MODULES)
  set(other_tiers sse2 avx2)
  list(REMOVE_ITEM other_tiers "${TENSOROPS_HOST_TIER}")
  foreach(tier IN LISTS other_tiers)
    add_test(NAME graph_${tier} COMMAND test_graph [bits])
    add_test(NAME graph_ops_${tier} COMMAND test_graph_ops)
    set_tests_properties(graph_ops_${tier} PROPERTIES ENVIRONMENT "${ops_environment};TENSOROPS_CPU=${tier}")
    set_tests_properties(graph_${tier} PROPERTIES ENVIRONMENT "${environment};TENSOROPS_CPU=${tier}")
  endforeach()
endif()

# Not a Catch2 program: it runs its cases in a child, so that it can name the one that crashes or hangs.
add_executable(test_properties attempt.cpp domains.cpp examples.cpp main.cpp mutations.cpp placed.cpp watched_call.cpp)
target_include_directories(test_properties PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_properties PRIVATE tensorops_check tensorops_options)
tensorops_optimise_lightly(test_properties)
tensorops_precompile(test_properties sstream)
add_test(NAME properties COMMAND test_properties)
set_tests_properties(properties PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

tensorops_add_test(extremes SOURCES extremes_test.cpp)

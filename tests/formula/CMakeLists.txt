# The formulas must compile for the GPUs as they are. The label `metal` covers that language.
set(includes -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/tests)
set(source -include formula/every_formula.h /dev/null)
set(cxx14 ${CMAKE_CXX_COMPILER} -std=c++14 -pedantic-errors -nostdinc -fsyntax-only ${includes} -x c++ ${source})

add_test(NAME dialect_cxx14 COMMAND ${cxx14})
add_test(NAME dialect_cxx14_can_fail COMMAND ${cxx14} -DTOPS_BREAK_THE_DIALECT)
set_tests_properties(dialect_cxx14_can_fail PROPERTIES PASS_REGULAR_EXPRESSION "Branching")

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::nvrtc AND NOT CMAKE_CROSSCOMPILING)
  tensorops_add_test(dialect_nvrtc SOURCES nvrtc.cpp LIBRARIES CUDA::nvrtc LABELS cuda)
  target_compile_definitions(test_dialect_nvrtc PRIVATE TOPS_ROOT="${PROJECT_SOURCE_DIR}")
else()
  add_test(NAME dialect_nvrtc COMMAND nvrtc-not-found)
  set_tests_properties(dialect_nvrtc PROPERTIES DISABLED ON LABELS cuda)
endif()

# The restrictions of the Metal Shading Language, checked on Clang's syntax tree of the shader source.
find_program(TENSOROPS_CLANG clang)
set(check python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check.py ${TENSOROPS_CLANG})
add_test(NAME metal_language COMMAND ${check} tests/backends/metal/language/shader.h)
add_test(NAME metal_language_can_fail COMMAND ${check} tests/backends/metal/language/violations.h)
set_tests_properties(metal_language metal_language_can_fail PROPERTIES LABELS metal)
if(NOT TENSOROPS_CLANG)
  set_tests_properties(metal_language metal_language_can_fail PROPERTIES DISABLED ON)
endif()

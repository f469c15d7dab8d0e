# The tensorops program, and what codegen writes.
add_executable(test_typed_helpers typed_helpers.c)
target_link_libraries(test_typed_helpers PRIVATE tensorops::tensorops tensorops_options)
add_test(NAME typed_helpers COMMAND test_typed_helpers)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  tensorops_add_scripts(program reference_page)
endif()

# examples/llama.c and finetune.c against Transformers.

# It is never built: it puts the files among the compile commands for clang-tidy. The fixture compiles the programs
# as a user would, once it has installed the libraries.
add_library(example_llama OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/llama.c ${PROJECT_SOURCE_DIR}/examples/finetune.c)
target_link_libraries(example_llama PRIVATE tensorops::tensorops tensorops_options)

if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

set(environment
  BUILD=${PROJECT_BINARY_DIR}
  CONFIG=$<CONFIG>
  WORK=${CMAKE_CURRENT_BINARY_DIR}
  LIBDIR=${CMAKE_INSTALL_LIBDIR}
  CMAKE=${CMAKE_COMMAND}
  CC=${CMAKE_C_COMPILER}
  CFLAGS=${CMAKE_C_FLAGS}
  OMP_WAIT_POLICY=passive
  SOME_DTYPES=$<NOT:$<STREQUAL:$<JOIN:${TENSOROPS_DTYPES},$<COMMA>>,all>>)

add_test(NAME model_setup COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh setup)
add_test(NAME model COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh test)
set_tests_properties(model_setup model PROPERTIES ENVIRONMENT "${environment}" LABELS model SKIP_RETURN_CODE 77)
set_tests_properties(model_setup PROPERTIES FIXTURES_SETUP model)
set_tests_properties(model PROPERTIES FIXTURES_REQUIRED model PROCESSORS 2)

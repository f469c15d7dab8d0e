# Tests of the project as a whole: its layers, its programs and what it installs.

add_executable(test_typed_helpers typed_helpers.c)
add_executable(example_first ${PROJECT_SOURCE_DIR}/examples/first.c)
add_executable(example_knn ${PROJECT_SOURCE_DIR}/examples/knn.c)
add_executable(example_digits ${PROJECT_SOURCE_DIR}/examples/digits.c)
foreach(program test_typed_helpers example_first example_knn example_digits)
  target_link_libraries(${program} PRIVATE tensorops::tensorops tensorops_options)
endforeach()
add_test(NAME typed_helpers COMMAND test_typed_helpers)

# The scripts run the build's programs directly, and read ELF files with GNU's tools.
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

set(environment
  SOURCE=${PROJECT_SOURCE_DIR}
  BUILD=${PROJECT_BINARY_DIR}
  CONFIG=$<CONFIG>
  VERSION=${PROJECT_VERSION}
  "PREFIX=${CMAKE_CURRENT_BINARY_DIR}/moved prefix"
  LIBDIR=${CMAKE_INSTALL_LIBDIR}
  XSIMD_HEADERS=$<TARGET_PROPERTY:xsimd,INTERFACE_INCLUDE_DIRECTORIES>
  DLPACK_HEADERS=$<TARGET_PROPERTY:dlpack::dlpack,INTERFACE_INCLUDE_DIRECTORIES>
  JSON_HEADERS=$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>
  GENERATE=$<TARGET_FILE:tensorops_generate>
  CMAKE=${CMAKE_COMMAND}
  CMAKE_GENERATOR=${CMAKE_GENERATOR}
  CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER}
  CFLAGS=${CMAKE_C_FLAGS}
  CXXFLAGS=${CMAKE_CXX_FLAGS})

set(installed_tests exports headers pkg_config find_package)
set(tests layers dependencies reference_page program knn_example digits_example install ${installed_tests})
if(CMAKE_GENERATOR STREQUAL Ninja)
  list(APPEND tests subdirectory)  # it reads Ninja's plan
else()
  add_test(NAME subdirectory COMMAND needs-ninja)
  set_tests_properties(subdirectory PROPERTIES DISABLED ON)
endif()
foreach(name IN LISTS tests)
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
set_property(TEST digits_example APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(${installed_tests} PROPERTIES FIXTURES_REQUIRED installed)
set_tests_properties(exports headers PROPERTIES LABELS abi)

# Tests of the project as a whole: its layers, its examples and what it installs.

add_executable(example_first ${PROJECT_SOURCE_DIR}/examples/first.c)
add_executable(example_knn ${PROJECT_SOURCE_DIR}/examples/knn.c)
add_executable(example_digits ${PROJECT_SOURCE_DIR}/examples/digits.c)
add_executable(example_spectrogram ${PROJECT_SOURCE_DIR}/examples/spectrogram.c)
target_link_libraries(example_spectrogram PRIVATE m)
foreach(program example_first example_knn example_digits example_spectrogram)
  target_link_libraries(${program} PRIVATE tensorops::tensorops tensorops_options)
endforeach()

# The scripts run the build's programs directly, and read ELF files with GNU's tools.
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

set(installed_tests exports headers pkg_config find_package)
set(tests layers dependencies knn_example digits_example install ${installed_tests})
if(CMAKE_GENERATOR STREQUAL Ninja)
  list(APPEND tests subdirectory)  # it reads Ninja's plan
else()
  add_test(NAME subdirectory COMMAND needs-ninja)
  set_tests_properties(subdirectory PROPERTIES DISABLED ON)
endif()
tensorops_add_scripts(${tests})
set_property(TEST digits_example APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(${installed_tests} PROPERTIES FIXTURES_REQUIRED installed)
set_tests_properties(exports headers PROPERTIES LABELS abi)

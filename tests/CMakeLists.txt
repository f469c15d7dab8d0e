# tensorops_test_code(<target>) is for any target whose sources use Catch2. Optimising its macros would take far
# longer than running them.
function(tensorops_test_code target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE tensorops_options Catch2::Catch2)
  tensorops_optimise_lightly(${target})
  # Executables too get -fPIC, so that one precompiled header serves all.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  if(NOT target STREQUAL test_headers)
    target_precompile_headers(${target} REUSE_FROM test_headers)
  endif()
endfunction()

# tensorops_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [LABELS <label>...])
#
# Makes the Catch2 program test_<name>, linked to the library, and the CTest test <name> that runs it.
function(tensorops_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(test_${name} ${arg_SOURCES})
  tensorops_test_code(test_${name})
  target_link_libraries(test_${name} PRIVATE tensorops Catch2::Catch2WithMain ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}")
endfunction()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
tensorops_test_code(test_headers)
tensorops_precompile(test_headers filesystem fstream thread catch2/catch_test_macros.hpp
  catch2/generators/catch_generators.hpp)

# It comes with Catch2's main, so that no program can be without it.
add_library(skip_listener OBJECT skips/listener.cpp)
tensorops_test_code(skip_listener)
get_target_property(catch2_main Catch2::Catch2WithMain ALIASED_TARGET)
if(NOT catch2_main)
  set(catch2_main Catch2::Catch2WithMain)
endif()
set_property(TARGET ${catch2_main} APPEND PROPERTY
  INTERFACE_LINK_LIBRARIES $<BUILD_INTERFACE:skip_listener> $<BUILD_INTERFACE:$<TARGET_OBJECTS:skip_listener>>)

set(script_environment
  SOURCE=${PROJECT_SOURCE_DIR}
  BUILD=${PROJECT_BINARY_DIR}
  CONFIG=$<CONFIG>
  VERSION=${PROJECT_VERSION}
  "PREFIX=${CMAKE_CURRENT_BINARY_DIR}/project/moved prefix"
  LIBDIR=${CMAKE_INSTALL_LIBDIR}
  XSIMD_HEADERS=$<TARGET_PROPERTY:xsimd,INTERFACE_INCLUDE_DIRECTORIES>
  DLPACK_HEADERS=$<TARGET_PROPERTY:dlpack::dlpack,INTERFACE_INCLUDE_DIRECTORIES>
  JSON_HEADERS=$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>
  CLI11_HEADERS=$<TARGET_PROPERTY:CLI11::CLI11,INTERFACE_INCLUDE_DIRECTORIES>
  GENERATE=$<TARGET_FILE:tensorops_generate>
  CMAKE=${CMAKE_COMMAND}
  CMAKE_GENERATOR=${CMAKE_GENERATOR}
  CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER}
  CFLAGS=${CMAKE_C_FLAGS}
  CXXFLAGS=${CMAKE_CXX_FLAGS})

# tensorops_add_scripts(<name>...) makes a test of each <name>.sh. project/common.sh has their helpers.
function(tensorops_add_scripts)
  foreach(name IN LISTS ARGN)
    add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${script_environment}")
  endforeach()
endfunction()

# Others use what the first two define.
file(GLOB suites CONFIGURE_DEPENDS backends/*/CMakeLists.txt */CMakeLists.txt)
list(PREPEND suites ${CMAKE_CURRENT_SOURCE_DIR}/support/CMakeLists.txt ${CMAKE_CURRENT_SOURCE_DIR}/backends/gpu/CMakeLists.txt)
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

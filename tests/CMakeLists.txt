# tensorops_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [LABELS <label>...])
#
# Makes the Catch2 program test_<name>, linked to the library, and the CTest test <name> that runs it.
function(tensorops_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(test_${name} ${arg_SOURCES})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE tensorops tensorops_options Catch2::Catch2WithMain ${arg_LIBRARIES})
  # Optimising Catch2's macros takes far longer than running them. A precompiled header would save less, and
  # works with neither ccache's defaults nor clang-tidy.
  target_compile_options(test_${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}")
endfunction()

# It comes with Catch2's main, so that no program can be without it.
add_library(skip_listener OBJECT skips/listener.cpp)
target_link_libraries(skip_listener PRIVATE tensorops_options Catch2::Catch2)
get_target_property(catch2_main Catch2::Catch2WithMain ALIASED_TARGET)
if(NOT catch2_main)
  set(catch2_main Catch2::Catch2WithMain)
endif()
set_property(TARGET ${catch2_main} APPEND PROPERTY
  INTERFACE_LINK_LIBRARIES $<BUILD_INTERFACE:skip_listener> $<BUILD_INTERFACE:$<TARGET_OBJECTS:skip_listener>>)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(PREPEND suites ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt) # others use what it defines
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

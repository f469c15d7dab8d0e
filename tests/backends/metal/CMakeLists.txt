add_subdirectory(language)

tensorops_add_test(metal_float64 SOURCES float64_test.cpp LABELS metal)
tensorops_add_test(metal_device SOURCES device_test.cpp ${PROJECT_SOURCE_DIR}/src/backends/metal/objc.cpp
  LIBRARIES gpu_test_support tensorops_base ${CMAKE_DL_LIBS} LABELS metal)

if(TARGET tensorops_metal)
  set(tests metal_device)
  tensorops_add_gpu_tests(metal)
  return()
endif()

find_program(TENSOROPS_CLANG clang)
if(NOT TARGET gpu_emulator OR NOT TENSOROPS_CLANG OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(STATUS "The Metal emulator is not built: it needs x86-64, Clang and Boost.Context")
  set_tests_properties(metal_device PROPERTIES DISABLED ON)
  return()
endif()

# None is ever installed, and only these tests look in their folders.
set(emulator_folder ${CMAKE_CURRENT_BINARY_DIR}/runtime)
add_library(metal_emulator MODULE emulator/commands.cpp emulator/compiler.cpp emulator/device.cpp emulator/objects.cpp)
target_link_libraries(metal_emulator PRIVATE gpu_emulator)
target_compile_definitions(metal_emulator PRIVATE
  EMULATOR_CLANG="${TENSOROPS_CLANG}" EMULATOR_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}/emulator/include")
add_library(core_graphics_emulator MODULE emulator/core_graphics.cpp)
add_dependencies(metal_emulator core_graphics_emulator)
set_target_properties(metal_emulator core_graphics_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulator_folder})

add_library(metal_plugin MODULE)
target_link_libraries(metal_plugin PRIVATE tensorops_metal_code tensorops_gpu tensorops_geometry ${CMAKE_DL_LIBS})
set_target_properties(metal_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)

add_executable(metal_misuse misuse.cpp ${PROJECT_SOURCE_DIR}/src/backends/metal/objc.cpp)
target_link_libraries(metal_misuse PRIVATE tensorops_options tensorops_base ${CMAKE_DL_LIBS})

add_test(NAME metal_fault COMMAND test_metal_device [fault])
set(tests metal_device metal_fault)
foreach(script systems can_fail api)
  add_test(NAME metal_${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  list(APPEND tests metal_${script})
endforeach()
tensorops_add_gpu_tests(metal EMULATOR=${emulator_folder} LD_LIBRARY_PATH=${emulator_folder} DEPS=${TENSOROPS_DEPS_DIR}
  EMULATOR_LIBRARY=$<TARGET_FILE:metal_emulator> CXX=${CMAKE_CXX_COMPILER} TENSOROPS_PLUGIN_PATH=$<TARGET_FILE_DIR:metal_plugin>)

add_executable(tensorops_generate)
tensorops_add_folder(tensorops_generate)
tensorops_optimise_lightly(tensorops_generate)
target_link_libraries(tensorops_generate PRIVATE tensorops_tools_common)

# It runs on a copy of the library in a folder of its own. There it sees the built-in ops alone, and cannot open a
# module that a parallel build is still writing.
set_target_properties(tensorops_generate PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH ${tensorops_origin})
add_custom_command(TARGET tensorops_generate POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_SONAME_FILE:tensorops> $<TARGET_FILE_DIR:tensorops_generate>
  VERBATIM)

set(TENSOROPS_OPS_HEADER "" CACHE FILEPATH "A native build's ops.h, for cross-compiling without an emulator")

set(ops_header ${PROJECT_BINARY_DIR}/include/tensorops/ops.h)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tensorops)
if(TENSOROPS_OPS_HEADER)
  configure_file(${TENSOROPS_OPS_HEADER} ${ops_header} COPYONLY)
elseif(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(FATAL_ERROR "ops.h is made by running the library. To cross-compile, set CMAKE_CROSSCOMPILING_EMULATOR, "
    "or set TENSOROPS_OPS_HEADER to include/tensorops/ops.h in a native build of the same sources.")
else()
  add_custom_command(OUTPUT ${ops_header}
    COMMAND tensorops_generate header ${CMAKE_CURRENT_SOURCE_DIR}/ops.h.in ${ops_header}
    DEPENDS tensorops_generate ops.h.in
    VERBATIM)
endif()
add_custom_target(tensorops_ops_header ALL DEPENDS ${ops_header})
add_dependencies(tensorops_headers tensorops_ops_header)
target_include_directories(tensorops_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
install(FILES ${ops_header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorops)

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(docs COMMAND tensorops_generate reference ${PROJECT_SOURCE_DIR}/docs VERBATIM)
endif()

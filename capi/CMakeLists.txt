tensorops_add_folder(tensorops)
set_source_files_properties(basics.cpp TARGET_DIRECTORY tensorops PROPERTIES
  COMPILE_DEFINITIONS TOPS_VERSION_STRING="${PROJECT_VERSION}")

set_target_properties(tensorops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(APPLE)
  tensorops_apple_exports(tensorops "_tops_*")
else()
  # nodelete: worker threads and fork handlers still point into the library after a dlclose.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(tensorops PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_property(TARGET tensorops APPEND PROPERTY LINK_DEPENDS ${exports})
endif()

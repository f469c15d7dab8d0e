# The library, its headers and the two package descriptions. Every installed file finds the others by a relative
# path, so the tree can be moved. The CPU modules and the program are installed by their own folders.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensorops)
set(plugin_dir ${CMAKE_INSTALL_LIBDIR}/tensorops)

install(TARGETS tensorops tensorops_headers EXPORT tensorops INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tensorops TYPE INCLUDE)

install(EXPORT tensorops NAMESPACE tensorops:: FILE tensorops-targets.cmake DESTINATION ${package_dir})
configure_package_config_file(cmake/tensorops-config.cmake.in package/tensorops-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS plugin_dir NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/tensorops-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/package/tensorops-config.cmake
  ${PROJECT_BINARY_DIR}/package/tensorops-config-version.cmake
  DESTINATION ${package_dir})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE include_from_lib)
configure_file(cmake/tensorops.pc.in package/tensorops.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/tensorops.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES LICENSE docs/third-party.txt TYPE DOC)

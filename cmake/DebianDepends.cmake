# CPack runs this on the staged files. Its own call of dpkg-shlibdeps would make MPI a dependency, though the library
# works without its transports. The CUDA modules link none of NVIDIA's libraries.

if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()

set(staged ${CPACK_TEMPORARY_DIRECTORY})
file(GLOB_RECURSE required ${staged}/*.so ${staged}/*/tensorops)
set(optional ${required})
list(FILTER required EXCLUDE REGEX "/transports/[^/]+$")
list(REMOVE_ITEM optional ${required})

# dpkg-shlibdeps wants a source package around it, and knows a package's own libraries by its DEBIAN folder.
set(source_package ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
file(WRITE ${source_package}/debian/control "")
file(COPY ${CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA} DESTINATION ${staged}/DEBIAN)
execute_process(COMMAND dpkg-shlibdeps -O -x${CPACK_PACKAGE_NAME} -dDepends ${required} -dSuggests ${optional}
  WORKING_DIRECTORY ${source_package} OUTPUT_VARIABLE fields ERROR_VARIABLE errors RESULT_VARIABLE status)
file(REMOVE_RECURSE ${staged}/DEBIAN)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed: ${status}\n${errors}")
endif()

foreach(field Depends Suggests)
  if(fields MATCHES "shlibs:${field}=([^\n]+)")
    string(TOUPPER ${field} field)
    set(CPACK_DEBIAN_PACKAGE_${field} ${CMAKE_MATCH_1})
  endif()
endforeach()

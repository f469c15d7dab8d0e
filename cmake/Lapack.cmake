# Resolves LAPACK, for the linalg module. It must be a static library: the module keeps it private, and supplies the
# BLAS under it. So of OpenBLAS's packages only the copy of Netlib's LAPACK is used.

set(TENSOROPS_LAPACK "" CACHE FILEPATH "A position-independent static library of Netlib's LAPACK, with 32-bit integers")

# Sets `result` to the C files in `folder` that the routines in the further arguments need.
function(tensorops_lapack_sources folder result)
  set(waiting ${ARGN})
  set(seen ${ARGN})
  set(sources)
  while(waiting)
    list(POP_FRONT waiting routine)
    set(source ${folder}/SRC/${routine}.c)
    if(NOT EXISTS ${source})
      set(source ${folder}/INSTALL/${routine}.c)
    endif()
    if(NOT EXISTS ${source})
      continue()
    endif()
    file(READ ${source} text)
    # The translation made some local arrays static, and threads would share them.
    if(text MATCHES "static (doublereal|real) equiv_")
      string(REGEX REPLACE "static (doublereal|real) equiv_" "\\1 equiv_" text "${text}")
      set(source ${CMAKE_CURRENT_BINARY_DIR}/${routine}.c)
      file(WRITE ${source}.new "${text}")
      file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)
    endif()
    list(APPEND sources ${source})
    string(REGEX MATCHALL "[a-z][a-z0-9_]*_\\(" called "${text}")
    list(TRANSFORM called REPLACE "_+\\($" "")
    list(REMOVE_DUPLICATES called)
    list(REMOVE_ITEM called ${seen})
    list(APPEND seen ${called})
    list(APPEND waiting ${called})
  endwhile()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# OpenBLAS's repository has LAPACK translated to C, which needs no Fortran compiler.
function(tensorops_compile_lapack version)
  tensorops_checkout(openblas ${version} https://github.com/OpenMathLib/OpenBLAS.git v${version} source)
  message(STATUS "Using LAPACK from ${source}")
  file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/backends/linalg/lapack.h declarations)
  string(REGEX MATCHALL "[a-z][a-z0-9]+_[;(]" routines "${declarations}")
  list(TRANSFORM routines REPLACE "_\\(?$" "")
  list(REMOVE_ITEM routines "")
  tensorops_lapack_sources(${source}/lapack-netlib sources ${routines})
  add_library(tensorops_lapack STATIC ${sources})
  set_target_properties(tensorops_lapack PROPERTIES C_EXTENSIONS ON EXPORT_COMPILE_COMMANDS OFF)
  # Its warnings are not ours to mend. A cancelled call unwinds through it.
  target_compile_options(tensorops_lapack PRIVATE -w -fexceptions -fno-strict-aliasing $<$<CONFIG:Release>:-O2>)
endfunction()

# Sets `result` to the first of: TENSOROPS_LAPACK; an installed library; conda-forge's; one compiled from a pinned tag.
# A cross build does not go as far as that, and may get nothing.
function(tensorops_find_lapack result)
  set(archive ${TENSOROPS_LAPACK})
  if(NOT archive AND host_is_searched)
    # A plain liblapack.a may be another vendor's, or unfit for a shared library.
    find_file(installed NAMES lapack/liblapack.a liblapack_pic.a HINTS ${TENSOROPS_DEPS_DIR}
      PATHS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} NO_CACHE)
    set(archive ${installed})
  endif()
  set(translated 0.3.28)
  if(NOT archive AND NOT EXISTS ${TENSOROPS_DEPS_DIR}/openblas-${translated}-source/CMakeLists.txt)
    # Before raising this, see in the link map that no routine of OpenBLAS's own comes in.
    tensorops_conda_archive(openblas 0.3.30 libopenblas.a prefix)
    if(prefix)
      set(archive ${prefix}/lib/libopenblas.a)
    endif()
  endif()

  if(archive)
    message(STATUS "Using LAPACK from ${archive}")
  elseif(NOT CMAKE_CROSSCOMPILING)
    tensorops_compile_lapack(${translated})
    set(archive tensorops_lapack)
  endif()
  set(${result} ${archive} PARENT_SCOPE)
endfunction()

# Resolves xsimd, DLPack, nlohmann_json, CLI11 and Catch2. Each is the first of: a target that an enclosing project
# made; an installed package that is new enough; an earlier download; the pinned conda-forge package, if a conda client
# is on PATH; the pinned tag of its repository. All are needed only to build, so nothing installed refers to them. zlib
# has an order of its own, below, and LAPACK has one in Lapack.cmake.

include(CheckSymbolExists)
include(FetchContent)

if(EXISTS ${PROJECT_SOURCE_DIR}/.deps)
  set(default_deps_dir ${PROJECT_SOURCE_DIR}/.deps)
else()
  set(default_deps_dir ${PROJECT_BINARY_DIR}/deps)
endif()
set(TENSOROPS_DEPS_DIR ${default_deps_dir} CACHE PATH "Where downloaded dependencies are kept and reused")
find_program(TENSOROPS_CONDA NAMES micromamba mamba conda DOC "The conda client for dependencies; OFF for none")

# Installs conda-forge's `name` into `prefix`, unless that exists. A failure leaves no prefix and is not fatal.
# Any further arguments are settings of the client's environment.
function(tensorops_conda_install name version prefix)
  if(EXISTS ${prefix} OR NOT TENSOROPS_CONDA)
    return()
  endif()
  file(LOCK ${TENSOROPS_DEPS_DIR} DIRECTORY GUARD FUNCTION)
  if(EXISTS ${prefix})
    return()
  endif()
  message(STATUS "Installing ${name} ${version} from conda-forge")
  file(REMOVE_RECURSE ${prefix}.partial)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env ${ARGN} ${TENSOROPS_CONDA} create --yes --quiet --prefix ${prefix}.partial
            --override-channels --channel conda-forge --no-deps ${name}==${version}
    RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(status EQUAL 0)
    file(RENAME ${prefix}.partial ${prefix})
  else()
    file(REMOVE_RECURSE ${prefix}.partial)
    message(STATUS "${TENSOROPS_CONDA} could not install ${name} ${version}:\n${log}")
  endif()
endfunction()

# Sets `result` to a checkout of `tag`, without adding it to the build.
function(tensorops_checkout name version repository tag result)
  set(folder ${TENSOROPS_DEPS_DIR}/${name}-${version}-source)
  if(NOT EXISTS ${folder}/CMakeLists.txt)
    message(STATUS "Fetching ${name} ${version} from ${repository}")
    FetchContent_Declare(tensorops_${name}
      GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON GIT_SUBMODULES ""
      SOURCE_DIR ${folder} SOURCE_SUBDIR not-built)
    FetchContent_MakeAvailable(tensorops_${name})
    set(folder ${tensorops_${name}_SOURCE_DIR})
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

# A copy in the host's /usr/include would bring the host's C library into a cross build with it.
option(TENSOROPS_FETCH_ALL "Pass over the system's copies of the dependencies, to gather them for another machine" OFF)
set(host_is_searched ON)
if(TENSOROPS_FETCH_ALL OR (CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSROOT AND NOT CMAKE_FIND_ROOT_PATH))
  set(host_is_searched OFF)
endif()

# Sets `result` to the values of the macros that are the further arguments, joined by dots. A missing one counts as 0.
function(tensorops_header_version header result)
  set(numbers)
  foreach(macro IN LISTS ARGN)
    file(STRINGS ${header} line REGEX "^#define ${macro} +[0-9]+")
    string(REGEX REPLACE "^#define ${macro} +([0-9]+).*" "\\1" number "${line}")
    math(EXPR number "0${number}")
    list(APPEND numbers ${number})
  endforeach()
  list(JOIN numbers . version)
  set(${result} ${version} PARENT_SCOPE)
endfunction()

# Makes the target of a header-only library. An installed copy must be at least OLDEST, with the same major version.
# It is judged by the MACROS in its header: DLPack 1.3 calls its CMake package 0.6, and a package that has been loaded
# cannot be rejected afterwards.
function(tensorops_require_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;VERSION;OLDEST;REPOSITORY;TAG;HEADER" "MACROS")
  if(TARGET ${arg_TARGET})
    return()
  endif()

  set(scope "")
  if(NOT host_is_searched)
    set(scope NO_CMAKE_SYSTEM_PATH)
  endif()
  find_path(tensorops_${name}_headers ${arg_HEADER} HINTS ${${name}_ROOT} PATH_SUFFIXES include NO_CACHE ${scope})
  set(installed ${tensorops_${name}_headers})
  set(folder ${installed})
  set(suitable OFF)
  if(installed)
    tensorops_header_version(${installed}/${arg_HEADER} version ${arg_MACROS})
    string(REGEX MATCH "^[0-9]+" major ${arg_OLDEST})
    if(version MATCHES "^${major}\\." AND version VERSION_GREATER_EQUAL arg_OLDEST)
      set(suitable ON)
    else()
      message(STATUS "Passing over ${name} ${version} in ${installed}: it must be ${arg_OLDEST} or a later ${major}.x")
    endif()
  endif()

  if(NOT suitable)
    set(prefix ${TENSOROPS_DEPS_DIR}/${name}-${arg_VERSION})
    if(NOT EXISTS ${prefix}-source/CMakeLists.txt)
      tensorops_conda_install(${name} ${arg_VERSION} ${prefix})
    endif()
    if(NOT EXISTS ${prefix})
      tensorops_checkout(${name} ${arg_VERSION} ${arg_REPOSITORY} ${arg_TAG} prefix)
    endif()
    set(folder ${prefix}/include)
    # Another dependency may bring the folder of the copy that was passed over, which must not be searched first.
    if(installed)
      include_directories(BEFORE SYSTEM ${folder})
    endif()
  endif()

  cmake_path(NORMAL_PATH folder)
  string(REGEX REPLACE "/$" "" folder ${folder})
  message(STATUS "Using ${name} from ${folder}")
  add_library(${arg_TARGET} INTERFACE IMPORTED)
  target_include_directories(${arg_TARGET} INTERFACE ${folder})
endfunction()

function(tensorops_require_catch2)
  if(TARGET Catch2::Catch2WithMain)
    return()
  endif()

  # conda-forge's later builds are shared libraries that bring a C++ runtime of their own.
  set(version 3.5.4)
  set(prefix ${TENSOROPS_DEPS_DIR}/catch2-${version})
  if(NOT TENSOROPS_FETCH_ALL)
    find_package(Catch2 ${version} QUIET)
  endif()
  if(NOT Catch2_FOUND AND NOT CMAKE_CROSSCOMPILING AND NOT EXISTS ${prefix}-source/CMakeLists.txt)
    tensorops_conda_install(catch2 ${version} ${prefix})
    find_package(Catch2 ${version} QUIET PATHS ${prefix} NO_DEFAULT_PATH)
  endif()
  if(Catch2_FOUND)
    message(STATUS "Using Catch2 from ${Catch2_DIR}")
    return()
  endif()

  tensorops_checkout(catch2 ${version} https://github.com/catchorg/Catch2.git v${version} source)
  message(STATUS "Using Catch2 from ${source}")
  add_subdirectory(${source} ${PROJECT_BINARY_DIR}/catch2 EXCLUDE_FROM_ALL)
  # Its warnings are not ours to mend.
  get_target_property(headers Catch2 INTERFACE_INCLUDE_DIRECTORIES)
  set_target_properties(Catch2 PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${headers}")
endfunction()

# Sets `result` to the prefix of conda-forge's `name` for the target, or to nothing if it has no lib/`archive`.
function(tensorops_conda_archive name version archive result)
  set(${result} "" PARENT_SCOPE)
  set(platform_Linux_x86_64 linux-64)
  set(platform_Linux_aarch64 linux-aarch64)
  set(platform_Darwin_x86_64 osx-64)
  set(platform_Darwin_arm64 osx-arm64)
  set(platform ${platform_${CMAKE_SYSTEM_NAME}_${CMAKE_SYSTEM_PROCESSOR}})
  if(NOT platform)
    return()
  endif()
  set(prefix ${TENSOROPS_DEPS_DIR}/${name}-${version}-${platform})
  tensorops_conda_install(${name} ${version} ${prefix} CONDA_SUBDIR=${platform})
  if(EXISTS ${prefix}/lib/${archive})
    set(${result} ${prefix} PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the prefix of conda-forge's zlib for the target, or to nothing if it cannot be had or does not link.
function(tensorops_conda_zlib version result)
  set(${result} "" PARENT_SCOPE)
  tensorops_conda_archive(zlib ${version} libz.a prefix)
  if(NOT prefix)
    return()
  endif()
  set(CMAKE_REQUIRED_INCLUDES ${prefix}/include)
  set(CMAKE_REQUIRED_LIBRARIES ${prefix}/lib/libz.a)
  set(CMAKE_REQUIRED_QUIET ON)
  check_symbol_exists(deflate zlib.h TENSOROPS_CONDA_ZLIB_LINKS)
  if(TENSOROPS_CONDA_ZLIB_LINKS)
    set(${result} ${prefix} PARENT_SCOPE)
  endif()
endfunction()

# Sets TENSOROPS_ZLIB to a target. conda-forge's static library comes before an installed zlib, unless ZLIB_ROOT names
# one: that is shared, and so is needed at run time. A distribution's libz.a is seldom fit for a shared library.
function(tensorops_require_zlib)
  set(version 1.3.1)
  set(prefix "")
  if(NOT TARGET ZLIB::ZLIB AND NOT EXISTS ${TENSOROPS_DEPS_DIR}/zlib-${version}-source/CMakeLists.txt AND NOT ZLIB_ROOT)
    tensorops_conda_zlib(${version} prefix)
  endif()
  if(prefix)
    message(STATUS "Using zlib from ${prefix}")
    add_library(tensorops::zlib STATIC IMPORTED)
    set_target_properties(tensorops::zlib PROPERTIES IMPORTED_LOCATION ${prefix}/lib/libz.a)
    target_include_directories(tensorops::zlib INTERFACE ${prefix}/include)
    set(TENSOROPS_ZLIB tensorops::zlib PARENT_SCOPE)
    return()
  endif()

  if(NOT TARGET ZLIB::ZLIB AND (host_is_searched OR ZLIB_ROOT))
    find_package(ZLIB 1.2.9 QUIET) # the first with crc32_z
  endif()
  if(TARGET ZLIB::ZLIB)
    message(STATUS "Using the installed zlib ${ZLIB_VERSION_STRING}")
    set(TENSOROPS_ZLIB ZLIB::ZLIB PARENT_SCOPE)
    return()
  endif()

  # Its own CMakeLists.txt would rename a file in the checkout, and install the library.
  tensorops_checkout(zlib ${version} https://github.com/madler/zlib.git v${version} source)
  message(STATUS "Using zlib from ${source}")
  set(files adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c)
  list(TRANSFORM files PREPEND ${source}/)
  add_library(tensorops_zlib STATIC ${files})
  target_include_directories(tensorops_zlib SYSTEM PUBLIC ${source})
  set(TENSOROPS_ZLIB tensorops_zlib PARENT_SCOPE)
endfunction()

tensorops_require_headers(xsimd TARGET xsimd VERSION 14.2.0 OLDEST 14.2
  REPOSITORY https://github.com/xtensor-stack/xsimd.git TAG 14.2.0
  HEADER xsimd/config/xsimd_config.hpp MACROS XSIMD_VERSION_MAJOR XSIMD_VERSION_MINOR)
tensorops_require_headers(dlpack TARGET dlpack::dlpack VERSION 1.3 OLDEST 1.3
  REPOSITORY https://github.com/dmlc/dlpack.git TAG v1.3
  HEADER dlpack/dlpack.h MACROS DLPACK_MAJOR_VERSION DLPACK_MINOR_VERSION)
tensorops_require_headers(nlohmann_json TARGET nlohmann_json::nlohmann_json VERSION 3.12.0 OLDEST 3.11
  REPOSITORY https://github.com/nlohmann/json.git TAG v3.12.0
  HEADER nlohmann/detail/abi_macros.hpp MACROS NLOHMANN_JSON_VERSION_MAJOR NLOHMANN_JSON_VERSION_MINOR)
if(TENSOROPS_BUILD_PROGRAM)
  tensorops_require_headers(cli11 TARGET CLI11::CLI11 VERSION 2.7.2 OLDEST 2.4
    REPOSITORY https://github.com/CLIUtils/CLI11.git TAG v2.7.2
    HEADER CLI/Version.hpp MACROS CLI11_VERSION_MAJOR CLI11_VERSION_MINOR)
endif()
tensorops_require_zlib()
if(TENSOROPS_BUILD_TESTS)
  tensorops_require_catch2()
endif()

find_package(OpenMP COMPONENTS CXX)

# Resolves xsimd, DLPack, nlohmann_json and Catch2. Each is the first of: a target that an enclosing project made; an
# installed package that is new enough; an earlier download; the pinned conda-forge package, if a conda client is on
# PATH; the pinned tag of its repository. All are needed only to build, so nothing installed refers to them.

include(FetchContent)

if(EXISTS ${PROJECT_SOURCE_DIR}/.deps)
  set(default_deps_dir ${PROJECT_SOURCE_DIR}/.deps)
else()
  set(default_deps_dir ${PROJECT_BINARY_DIR}/deps)
endif()
set(TENSOROPS_DEPS_DIR ${default_deps_dir} CACHE PATH "Where downloaded dependencies are kept and reused")
find_program(TENSOROPS_CONDA NAMES micromamba mamba conda DOC "The conda client for dependencies; OFF for none")

# Installs conda-forge's `name` into `prefix`, unless that exists. A failure leaves no prefix and is not fatal.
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
    COMMAND ${TENSOROPS_CONDA} create --yes --quiet --prefix ${prefix}.partial --override-channels
            --channel conda-forge --no-deps ${name}==${version}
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

# Makes the target of a header-only library. An installed copy is judged by the version macro in its header:
# DLPack 1.3 calls its CMake package 0.6, and a package that has been loaded cannot be rejected afterwards.
function(tensorops_require_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;VERSION;REPOSITORY;TAG;HEADER;MAJOR_MACRO" "")
  if(TARGET ${arg_TARGET})
    return()
  endif()

  string(REGEX MATCH "^[0-9]+" major ${arg_VERSION})
  # A copy in the host's /usr/include would bring the host's C library into a cross build with it.
  set(scope "")
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSROOT AND NOT CMAKE_FIND_ROOT_PATH)
    set(scope NO_CMAKE_SYSTEM_PATH)
  endif()
  find_path(tensorops_${name}_headers ${arg_HEADER} HINTS ${${name}_ROOT} PATH_SUFFIXES include NO_CACHE ${scope})
  set(folder ${tensorops_${name}_headers})
  set(suitable "")
  if(folder)
    file(STRINGS ${folder}/${arg_HEADER} suitable REGEX "^#define ${arg_MAJOR_MACRO} ${major}( |$)")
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
  find_package(Catch2 3 QUIET)
  if(NOT Catch2_FOUND AND NOT CMAKE_CROSSCOMPILING AND NOT EXISTS ${prefix}-source/CMakeLists.txt)
    tensorops_conda_install(catch2 ${version} ${prefix})
    find_package(Catch2 3 QUIET PATHS ${prefix} NO_DEFAULT_PATH)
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

tensorops_require_headers(xsimd TARGET xsimd VERSION 14.2.0 REPOSITORY https://github.com/xtensor-stack/xsimd.git
  TAG 14.2.0 HEADER xsimd/config/xsimd_config.hpp MAJOR_MACRO XSIMD_VERSION_MAJOR)
tensorops_require_headers(dlpack TARGET dlpack::dlpack VERSION 1.3 REPOSITORY https://github.com/dmlc/dlpack.git
  TAG v1.3 HEADER dlpack/dlpack.h MAJOR_MACRO DLPACK_MAJOR_VERSION)
# This header came with 3.11, which is new enough.
tensorops_require_headers(nlohmann_json TARGET nlohmann_json::nlohmann_json VERSION 3.12.0
  REPOSITORY https://github.com/nlohmann/json.git TAG v3.12.0
  HEADER nlohmann/detail/abi_macros.hpp MAJOR_MACRO NLOHMANN_JSON_VERSION_MAJOR)
if(TENSOROPS_BUILD_TESTS)
  tensorops_require_catch2()
endif()

find_package(OpenMP COMPONENTS CXX)

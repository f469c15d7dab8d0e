#!/usr/bin/env bash
# An installed dependency is used only if its version will do.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

# The copies that this build uses stand in for earlier downloads, so that nothing is fetched.
pinned() { sed -nE "s/^tensorops_require_headers\($1 .* VERSION ([0-9.]+) .*/\1/p" "$SOURCE/cmake/Dependencies.cmake"; }
for each in "xsimd:$XSIMD_HEADERS" "dlpack:$DLPACK_HEADERS" "nlohmann_json:$JSON_HEADERS"; do
  download=deps/${each%%:*}-$(pinned "${each%%:*}")
  mkdir -p "$download"
  ln -s "${each#*:}" "$download/include"
done

# It is given xsimd's folder before DLPack's, and they may be one.
mkdir project
cat >project/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(user C)
add_library(ZLIB::ZLIB INTERFACE IMPORTED)
include(${SOURCE}/cmake/Dependencies.cmake)
add_executable(user user.c)
target_link_libraries(user PRIVATE xsimd dlpack::dlpack)
END
cat >project/user.c <<'END'
#include <dlpack/dlpack.h>
int main(void) {
#ifdef IS_INSTALLED_COPY
  return 7;
#endif
}
END

# install_header PATH MACRO MAJOR MINOR, where * in MACRO stands for MAJOR and MINOR.
install_header() {
  mkdir -p "prefix/include/${1%/*}"
  printf '#define %s\n' IS_INSTALLED_COPY "${2/\*/MAJOR} $3" "${2/\*/MINOR} $4  // a comment" >"prefix/include/$1"
}

# configure_and_run STATUS
configure_and_run() {
  expect 0 "$CMAKE" -S project -B build -DSOURCE="$SOURCE" -DCMAKE_PREFIX_PATH="$PWD/prefix" \
    -DTENSOROPS_DEPS_DIR="$PWD/deps" -DTENSOROPS_CONDA=OFF -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON
  log=$out
  expect 0 "$CMAKE" --build build --clean-first
  expect "$1" build/user
}

install_header xsimd/config/xsimd_config.hpp 'XSIMD_VERSION_*' 14 10
install_header nlohmann/detail/abi_macros.hpp 'NLOHMANN_JSON_VERSION_*' 3 9
for version in 1.0 1.1 2.3; do
  install_header dlpack/dlpack.h 'DLPACK_*_VERSION' "${version%.*}" "${version#*.}"
  configure_and_run 0
  matches "$log" "Passing over dlpack $version" 'Using dlpack from .*/deps/' 'Passing over nlohmann_json 3\.9' \
    'Using xsimd from .*/prefix/include'
done

install_header xsimd/config/xsimd_config.hpp 'XSIMD_VERSION_*' 14 0
install_header dlpack/dlpack.h 'DLPACK_*_VERSION' 1 10
configure_and_run 7
matches "$log" 'Passing over xsimd 14\.0' 'Using dlpack from .*/prefix/include'

# shellcheck shell=bash
# Sourced after cmake/setup.sh by the scripts that compare with llama.cpp.

# shellcheck disable=SC2154 # cmake/setup.sh sets root
llama_cpp_folder=$root/.deps/llama_cpp
llama_cpp_release=llama-cpp-python==0.3.38

# install_llama_cpp PYTHON: builds llama.cpp for this processor from the source package of its Python bindings.
# `site` in its folder then has the package llama_cpp, and `source/vendor/llama.cpp` has its converter.
install_llama_cpp() {
  local pip=("$1" -m pip --quiet --disable-pip-version-check) stamp=$llama_cpp_folder/installed
  [[ ! -e $stamp || $(<"$stamp") != "$llama_cpp_release" ]] || return 0
  echo "Building llama.cpp in $llama_cpp_folder, which takes some minutes"
  rm -rf "$llama_cpp_folder"
  mkdir -p "$llama_cpp_folder/source"
  "${pip[@]}" download --no-deps --no-binary llama-cpp-python --dest "$llama_cpp_folder" "$llama_cpp_release"
  tar -xf "$llama_cpp_folder"/*.tar.gz -C "$llama_cpp_folder/source" --strip-components 1
  CMAKE_ARGS='-DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF' CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
    "${pip[@]}" install --no-deps --target "$llama_cpp_folder/site" "$llama_cpp_folder/source"
  echo "$llama_cpp_release" >"$stamp"
}

# shellcheck shell=bash
# Sourced by .ci/run after python/setup.sh: finds the parts of the CUDA Toolkit that the tests need, or installs them.

# shellcheck disable=SC2154 # cmake/setup.sh sets root
cuda_requirements=$root/.ci/requirements-cuda.txt

is_whole_toolkit() {
  printf '#include <%s.h>\n' cuda nvrtc cublasLt cudnn cusolverDn nccl | c++ -E -I"$1/include" -x c++ - >/dev/null 2>&1 &&
    compgen -G "$1/lib*/libnvrtc.so" >/dev/null &&
    { compgen -G "$1/lib*/libcudnn_graph.so.9" || compgen -G '/usr/lib/*/libcudnn_graph.so.9'; } >/dev/null
}

# Lays NVIDIA's wheels out in the folder $1 as CMake expects a toolkit.
install_toolkit() {
  local wheels=$1/wheels library
  ! cmp -s "$cuda_requirements" "$1/requirements.installed" || return 0
  echo "Installing the CUDA Toolkit's headers, NVRTC and cuDNN in $1"
  rm -rf "$1"
  mkdir -p "$1/include" "$1/lib64"
  python_env "$tools_env" "$root/python/requirements.txt"
  "$tools_env/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps \
    --only-binary :all: --target "$wheels" --requirement "$cuda_requirements" ||
    die "CI needs cuda.h, nvrtc.h, cublasLt.h, cudnn.h, cusolverDn.h, nccl.h, NVRTC and cuDNN. Install them, and set CUDAToolkit_ROOT."
  cp -R "$wheels"/nvidia/*/include/. "$1/include"
  mv "$wheels"/nvidia/*/lib/lib{nvrtc,cudart,cudnn}*.so.* "$1/lib64"
  rm -r "$wheels"
  for library in nvrtc cudart; do ln -sr "$1/lib64/lib$library".so.* "$1/lib64/lib$library.so"; done
  sed -n 's/^nvidia-cuda-nvrtc==/CUDA Version /p' "$cuda_requirements" >"$1/version.txt"
  cp "$cuda_requirements" "$1/requirements.installed"
}

need_cuda_toolkit() {
  local found=/usr/local/cuda
  ! has nvcc || found=$(dirname -- "$(readlink -f -- "$(command -v nvcc)")")/..
  ! is_whole_toolkit "${CUDAToolkit_ROOT:-$found}" || return 0
  want_python
  install_wanted
  export CUDAToolkit_ROOT=$root/.deps/cuda
  install_toolkit "$CUDAToolkit_ROOT"
  is_whole_toolkit "$CUDAToolkit_ROOT" || die "The toolkit in $CUDAToolkit_ROOT is incomplete. Remove it, and try again."
}

#!/usr/bin/env bash
# NVIDIA's libraries are found where its wheels put them, and the program says which were.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

unset TENSOROPS_NVRTC TENSOROPS_CUBLASLT TENSOROPS_CUDNN TENSOROPS_CUSOLVER TENSOROPS_NCCL TENSOROPS_SITE_PACKAGES
mkdir driver
ln -s "$EMULATOR_LIBRARY" driver/libcuda.so.1
export LD_LIBRARY_PATH=$scratch/driver TENSOROPS_CACHE_DIR=''

# Like the real ones, each has its name as its SONAME.
stub() {
  local file
  for file; do
    mkdir -p "${file%/*}"
    "$C_COMPILER" -shared -o "$file" -Wl,-soname,"${file##*/}" stub.o -Wl,--no-as-needed driver/libcuda.so.1
  done
}
"$C_COMPILER" -c -fPIC -o stub.o "$SOURCE/tests/backends/cuda/stub_library.c"
cudnn=(libcudnn{,_graph,_engines_precompiled,_engines_runtime_compiled,_heuristic,_ops}.so.9)
stub twelve/nvidia/cuda_nvrtc/lib/libnvrtc{.so.12,-builtins.so.12.77} twelve/nvidia/cublas/lib/libcublasLt.so.12 \
  twelve/nvidia/cusolver/lib/libcusolver.so.11 twelve/nvidia/nccl/lib/libnccl.so.2 \
  "${cudnn[@]/#/twelve/nvidia/cudnn/lib/}"
cp -r twelve other

# found NAME VERSION FILE. A build leaves out the libraries whose headers it lacks.
found() {
  [[ $1 != NVRTC && $out != *$'\n'$1$'\t'* ]] || matches "$out" "^$1"$'\tloaded\t'"$2"$'\t'"$scratch/$3\$"
}

export TENSOROPS_SITE_PACKAGES=$scratch/empty:other:$scratch/twelve:$scratch/other
expect 0 tensorops info --libraries
matches "$out" $'^driver\tloaded\t[0-9]+\\.[0-9]+\t'"$scratch/driver/libcuda.so.1"
found NVRTC 12.77 twelve/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
found cuBLASLt 12.8.4 twelve/nvidia/cublas/lib/libcublasLt.so.12
found cuDNN 9.10.2 twelve/nvidia/cudnn/lib/libcudnn_graph.so.9
found cuSOLVER 11.7.3 twelve/nvidia/cusolver/lib/libcusolver.so.11
found NCCL 2.27.5 twelve/nvidia/nccl/lib/libnccl.so.2
listed=$out
expect 0 tensorops info
matches "$(tr -s ' \n' ' ' <<<"$out")" " NVRTC 12.77, $scratch/twelve/"

# cuSOLVER gets the cuBLAS that it needs, though no run path leads there.
stub other/nvidia/cublas/lib/libcublas.so.12
"$C_COMPILER" -shared -o alone.so stub.o -Wl,--no-as-needed other/nvidia/cublas/lib/libcublas.so.12
expect 0 env TENSOROPS_CUSOLVER="$scratch/alone.so" tensorops info --libraries
found cuSOLVER 11.7.3 alone.so

# NVRTC finds its built-ins.
expect 0 test_gpu_streams '[event]'

# What the process has loaded comes first, even if it is only a part.
loaded="$scratch/other/nvidia/cublas/lib/libcublasLt.so.12 $scratch/other/nvidia/cudnn/lib/libcudnn.so.9"
expect 0 env LD_PRELOAD="$loaded" ASAN_OPTIONS="${ASAN_OPTIONS-}:verify_asan_link_order=0" tensorops info --libraries
found cuBLASLt 12.8.4 other/nvidia/cublas/lib/libcublasLt.so.12
found cuDNN 9.10.2 other/nvidia/cudnn/lib/libcudnn_graph.so.9

if [[ $listed == *$'driver\tloaded\t13.'* ]]; then
  stub thirteen/nvidia/cu13/lib/lib{nvrtc,cublasLt}.so.13
  expect 0 env TENSOROPS_SITE_PACKAGES="$scratch/twelve:$scratch/thirteen" tensorops info --libraries
  found NVRTC 12.77 thirteen/nvidia/cu13/lib/libnvrtc.so.13
  found cuBLASLt 12.8.4 thirteen/nvidia/cu13/lib/libcublasLt.so.13
fi

# A cuDNN that lacks a file is not used, and is not made up from another.
if [[ $listed == *$'\ncuDNN\t'* ]]; then
  rm twelve/nvidia/cudnn/lib/libcudnn_heuristic.so.9
  expect 0 tensorops info --libraries
  matches "$out" $'^cuDNN\tmissing\t-\t.*twelve/nvidia/cudnn/lib/libcudnn_heuristic.so.9'
  expect 0 tensorops info
  matches "$out" '^  cudnn +unusable: cuDNN did not load$'
  expect 1 tensorops check --backend cudnn conv
  matches "$err" 'cuDNN did not load.*libcudnn_heuristic'
fi

# Python tells the plugin of every folder on its path.
if [[ -n ${PYTHON-} ]]; then
  unset TENSOROPS_SITE_PACKAGES
  expect 0 env PYTHONPATH="$BUILD/python:$scratch/other" "$PYTHON" -B -c '
import tensorops
for each in tensorops.list_libraries():
    print(each.name, "loaded" if each.loaded else "missing", each.version, each.detail, sep="\t")'
  found NVRTC 12.77 other/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
  found cuDNN 9.10.2 other/nvidia/cudnn/lib/libcudnn_graph.so.9
fi

# So does its own place in a wheel, for a program that has no Python.
mkdir -p other/tensorops/lib/tensorops
: >other/tensorops/__init__.py
cp "$BUILD"/lib/libtensorops.so.1 other/tensorops/lib
cp "$BUILD"/lib/tensorops/cuda.so other/tensorops/lib/tensorops
expect 0 env -u TENSOROPS_SITE_PACKAGES LD_LIBRARY_PATH="$scratch/other/tensorops/lib:$LD_LIBRARY_PATH" \
  tensorops info --libraries
found NVRTC 12.77 other/nvidia/cuda_nvrtc/lib/libnvrtc.so.12

#!/usr/bin/env bash
# The real cuDNN has an engine for every graph that the emulator was given in the test cuda_cudnn.
# Usage: real_cudnn.sh PROGRAM GRAPHS CUDNN_FOLDER C_COMPILER
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"

# cuDNN offers the engines that it compiles only if a driver has the functions that it would call.
grep -aohP '(?<=\x00)cu[A-Z]\w+(?=\x00)' "$3"/libcudnn_{graph,engines_runtime_compiled}.so.9 | sort -u |
  sed -n '/^cuGet\(ProcAddress\|ExportTable\)/!s/.*/int &(void) { return 100; } \/* CUDA_ERROR_NO_DEVICE *\//p' >driver.c
"$4" -shared -fPIC driver.c -o libcuda.so.1
export LD_LIBRARY_PATH=$scratch:$3

expect 0 "$1" <"$2"
echo "$out"

# A softmax with no maximum taken off is no form that cuDNN knows. The numbers are those of
# CUDNN_ATTR_REDUCTION_OPERATOR, its type, one value, and then CUDNN_REDUCE_TENSOR_MAX or _MUL.
grep -m 1 ' 1600 18 1 3 ' "$2" | sed 's/ 1600 18 1 3 / 1600 18 1 1 /' >planted.txt
expect 1 "$1" <planted.txt
matches "$out" 'no engine for 1 of 1 '

# shellcheck shell=bash
# Sourced by tests/run and check.sh after python/setup.sh.

# shellcheck disable=SC2154 # cmake/setup.sh sets root
onnx_env=$root/.deps/onnx

install_onnx() { python_env "$onnx_env" "$root/python/requirements.txt" "$root/tests/onnx/requirements.txt"; }

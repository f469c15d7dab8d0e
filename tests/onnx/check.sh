#!/usr/bin/env bash
# Usage: check.sh setup|test, in the environment that CMakeLists.txt gives it.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname -- "$0")/../../cmake/setup.sh"
# shellcheck source=python/setup.sh
source "$root/python/setup.sh"
# shellcheck source=tests/onnx/setup.sh
source "$root/tests/onnx/setup.sh"

python=$onnx_env/bin/python

abi() { "$1" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))'; }
has_package() { [[ -n $PACKAGE && $(abi "$PACKAGE_PYTHON") == "$(abi "$python")" ]]; }

setup() {
  install_onnx
  ! has_package || return 0
  "$CMAKE" -S "$root/tests/onnx/binding" -B "$WORK/binding" -DPython_EXECUTABLE="$python" \
    -DLIBRARY="$LIBRARY" -DDLPACK_HEADERS="$DLPACK_HEADERS"
  "$CMAKE" --build "$WORK/binding" --parallel "$jobs" --target tensorops_native
}

check() {
  has_package || PACKAGE=$WORK/binding/python
  # A sanitizer's runtime must load first, and it finds how to throw only if the C++ library loads with it.
  local runtimes
  runtimes=$(ldd "$LIBRARY" 2>/dev/null | awk '/lib([at]san|stdc\+\+)/ { printf "%s ", $3 }') || true
  if [[ $runtimes == *lib[at]san* ]]; then
    export LD_PRELOAD=$runtimes ASAN_OPTIONS=detect_leaks=0 # Python does not free everything
  fi
  PYTHONPATH=$PACKAGE exec "$python" -B -m pytest "$root/tests/onnx"
}

case ${1-} in
  setup) setup ;;
  test) check ;;
  *) die "Usage: check.sh setup|test" ;;
esac

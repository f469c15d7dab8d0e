#!/usr/bin/env bash
# Installs the package with pip in three ways, and runs each away from the checkout. Run tests/run first: the
# first two then take the library's objects from ccache. The third installs the last commit.
set -euo pipefail
here=$(dirname -- "$(readlink -f -- "$0")")
# shellcheck source=cmake/setup.sh
source "$here/../../cmake/setup.sh"
# shellcheck source=python/setup.sh
source "$root/python/setup.sh"

unset PYTHONPATH LD_LIBRARY_PATH TENSOROPS_PLUGIN_PATH TENSOROPS_CPU
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1 CMAKE_BUILD_PARALLEL_LEVEL=$jobs
if has ccache; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
python_env "$tools_env" "$root/python/requirements.txt"

scratch=$(mktemp -d)
folder=$root/build-pip
trap 'rm -rf "$scratch" "$folder"' EXIT
cd "$scratch"
cp "$here/installed.py" .

modules=()
[[ $(uname -m) != x86_64 ]] || modules=(avx2)

# check NAME [CPU_MODULE...]: runs what is in the environment NAME, once its build is gone.
check() {
  rm -rf "$folder"
  "$1/bin/python" -I installed.py "${@:2}"
  echo "Installed from the $1 after $SECONDS s"
}

# The compilers, paths and flags of tests/run's build, for ccache. The default here is whatever built Python.
export CC=${CC:-cc} CXX=${CXX:-c++}
as_tested=(--config-settings=build-dir="$folder" --config-settings=cmake.define.TENSOROPS_WERROR=ON)

python3 -m venv checkout
checkout/bin/pip install "${as_tested[@]}" "$root"
check checkout "${modules[@]}"

"$tools_env/bin/python" -m pip wheel --no-build-isolation "${as_tested[@]}" --wheel-dir dist "$root"
python3 -m venv wheel
wheel/bin/pip install --no-index dist/tensorops-*.whl
check wheel "${modules[@]}"

# A clone shares no objects with that build, so this one is small and unoptimised. With its paths made relative,
# it comes from ccache the next time.
python3 -m venv clone
build_tools=$("$tools_env/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
TMPDIR=$scratch CCACHE_BASEDIR=$scratch PYTHONPATH=$build_tools \
  clone/bin/pip install --no-build-isolation --config-settings=build-dir=build \
  --config-settings=cmake.define.{TENSOROPS_DTYPES=float32,TENSOROPS_CPU_MODULES=,TENSOROPS_CUDA=OFF,CMAKE_CXX_FLAGS_RELEASE=-O0} \
  --config-settings=cmake.define.TENSOROPS_DEPS_DIR="$root/.deps" "git+file://$root"
check clone

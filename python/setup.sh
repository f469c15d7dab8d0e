# shellcheck shell=bash
# Sourced by tests/run, bench/run and .ci/run after cmake/setup.sh: makes virtual environments under .deps.

# shellcheck disable=SC2154 # cmake/setup.sh sets root
tools_env=$root/.deps/venv

want_python() {
  want python3-venv python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 10)'
  want python3-dev python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
}

# python_env FOLDER REQUIREMENTS_FILE...: installs again only when the requirements have changed.
python_env() {
  local stamp=$1/requirements.installed file arguments=()
  [[ -x $1/bin/python ]] || python3 -m venv --clear "$1"
  ! cat "${@:2}" | cmp -s - "$stamp" || return 0
  for file in "${@:2}"; do arguments+=(--requirement "$file"); done
  echo "Installing Python packages in $1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${arguments[@]}"
  cat "${@:2}" >"$stamp"
}

# configure_with_python FOLDER [CMAKE_ARGUMENT...]
configure_with_python() {
  python_env "$tools_env" "$root/python/requirements.txt"
  configure "$@" -DTENSOROPS_BUILD_PYTHON=ON -DPython_EXECUTABLE="$tools_env/bin/python"
}

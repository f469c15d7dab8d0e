# shellcheck shell=bash
# Sourced by tests/run and .ci/run after cmake/setup.sh. Where TENSOROPS_CI_STAGE is set, an unexpected skip is a failure.

# shellcheck disable=SC2154 # cmake/setup.sh sets root
check_skips() { python3 -B "$root/tests/skips/check.py" --stage "${TENSOROPS_CI_STAGE-}" "$@"; }

# run_ctest FOLDER [CTEST_ARGUMENT...]. With no such argument, every test must also have been registered.
run_ctest() {
  local records status=0
  records=$(cd -- "$1" && pwd)/skips
  rm -rf "$records"
  mkdir "$records"
  : >"$records/catch2.txt"
  local found=(--junit "$records/junit.xml" --catch2 "$records/catch2.txt")
  if (($# == 1)); then
    ctest --test-dir "$1" --show-only=json-v1 | sed -n '/^{/,$p' >"$records/listing.json"
    found+=(--listing "$records/listing.json" --source "$(sed -n 's/^CMAKE_HOME_DIRECTORY:.*=//p' "$1/CMakeCache.txt")")
    found+=(--compiled "$1/compile_commands.json")
  fi
  TENSOROPS_SKIP_LOG=$records/catch2.txt PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} -rfEsxX" \
    ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$jobs" \
    --output-junit "$records/junit.xml" --test-output-size-passed 100000000 "${@:2}" || status=$?
  # Options such as -N run nothing.
  if [[ -e $records/junit.xml || -n ${TENSOROPS_CI_STAGE-} ]]; then check_skips "${found[@]}" || status=1; fi
  return "$status"
}

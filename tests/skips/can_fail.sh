#!/usr/bin/env bash
# Each way that a test can vanish fails CI, and is only reported to a user.
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"
# shellcheck source=cmake/setup.sh
source "$SOURCE/cmake/setup.sh"
# shellcheck source=tests/skips/setup.sh
source "$SOURCE/tests/skips/setup.sh"

PATH=$(dirname -- "$CMAKE"):$PATH
mkdir tests
printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(planted NONE)' 'enable_testing()' \
  'add_subdirectory(tests)' >CMakeLists.txt

# plant LINE...: a project with one sound test, and these lines.
plant() {
  printf '%s\n' "add_test(NAME sound COMMAND [[$PLANTED]] sound)" "$@" >tests/CMakeLists.txt
  expect 0 cmake -S . -B build
}

# caught REGEX...
caught() {
  TENSOROPS_CI_STAGE=tests expect 1 run_ctest build
  matches "$out" '100% tests passed' "$@"
  TENSOROPS_CI_STAGE='' expect 0 run_ctest build
  matches "$out" "$@"
}

plant
TENSOROPS_CI_STAGE=tests expect 0 run_ctest build

plant 'add_test(NAME off COMMAND true)' 'set_tests_properties(off PROPERTIES DISABLED ON)'
caught '^  off: disabled$'

plant 'add_test(NAME code COMMAND sh -c "echo no tool; exit 77")' \
  'set_tests_properties(code PROPERTIES SKIP_RETURN_CODE 77)' \
  'add_test(NAME words COMMAND echo no header)' 'set_tests_properties(words PROPERTIES SKIP_REGULAR_EXPRESSION header)'
caught '^  code: no tool$' '^  words: no header$'

plant 'if(TARGET toolkit)' '  add_test(NAME absent COMMAND true)' 'endif()'
caught '^  tests/CMakeLists.txt:3: not registered: add_test\(NAME absent'

plant "add_test(NAME quiet COMMAND sh -c [['$PLANTED' >/dev/null]])"
caught ': a planted skip \(skipped\)$' ': it is allowed to fail \(failing\)$'

plant "add_test(NAME op COMMAND printf [[skip  add   0 passed, 0 failed, 1 skipped\n      skipped: declined\n]])"
caught '^  op: declined \(add\)$'

echo 'TEST_CASE("hidden", "[slow][.forgotten]") {}' >tests/hidden.cpp
plant
caught '^  tests/hidden.cpp: no test runs the hidden tag forgotten$' '^  tests/hidden.cpp: no program has this file$'
rm tests/hidden.cpp

# An entry of the list holds only in its own stage.
plant 'add_test(NAME model COMMAND sh -c "echo TENSOROPS_SKIP_MODEL is set; exit 77")' \
  'set_tests_properties(model PROPERTIES SKIP_RETURN_CODE 77)'
TENSOROPS_CI_STAGE=tests expect 0 run_ctest build
TENSOROPS_CI_STAGE=model expect 1 run_ctest build

if [[ -n $PYTHON ]]; then
  echo 'import pytest; pytest.importorskip("no_such_module")' >test_module.py
  cat >test_cases.py <<'END'
import pytest
def test_loud(capfd):
    with capfd.disabled(): print("more than CTest keeps by default\n" * 1000)
def test_skip(): pytest.skip("a planted skip")
@pytest.mark.skip(reason="a planted mark")
def test_mark(): pass
@pytest.mark.xfail
def test_xfail(): assert False
def test_left_out(): pass
END
  plant "add_test(NAME py COMMAND [[$PYTHON]] -B -m pytest -q --color=yes -k [[not left_out]] [[$scratch]])"
  caught '^  py: a planted skip' '^  py: a planted mark' "^  py: could not import 'no_such_module'" \
    '^  py: expected to fail: .*test_xfail' '^  py: 1 deselected'
fi

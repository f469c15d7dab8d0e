#!/usr/bin/env bash
# Usage: read_only_home.sh FILES COMMAND...
# The command works where the home and current folders cannot be written, and says nothing about it. Where they
# can, it leaves that many files.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

unset XDG_CACHE_HOME TENSOROPS_CACHE_DIR
at_home() { env --chdir="$scratch/home" HOME="$scratch/home" "$@"; }
mkdir home

# Root ignores a folder's mode unless it gives that up.
as_mortal=()
((EUID != 0)) || as_mortal=(setpriv --inh-caps=-dac_override --bounding-set=-dac_override)
chmod a-w home
if ! at_home "${as_mortal[@]}" sh -c '! touch probe' 2>/dev/null; then
  echo "Skipped: no folder can be made read-only here"
  exit 77
fi
expect 0 at_home "${as_mortal[@]}" "${@:2}"
equals "$err" ''

chmod u+w home
expect 0 at_home "${@:2}"
equals "$(find home -type f | wc -l)" "$1"

# shellcheck shell=bash
# Sourced by the scripts that run on the emulator.
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"
export LD_LIBRARY_PATH=$EMULATOR
PATH=$BUILD/bin:$PATH

# shellcheck shell=bash
# Sourced by the scripts that run on a GPU or its emulator.
plugins=${TENSOROPS_PLUGIN_PATH-}
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"
export LD_LIBRARY_PATH=${EMULATOR-} TENSOROPS_PLUGIN_PATH=$plugins
PATH=$BUILD/bin:$PATH

#!/usr/bin/env bash
# Each layer includes only the layers below it.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

# Besides itself. `api` is <tensorops/...>, and `system` is any other header in angle brackets.
allowed() {
  case $1 in
    formula) ;;
    api) echo system ;;
    base | cli) echo system api ;;
    layout) echo system api base ;;
    ops | backends) echo system api base layout formula ;;
    runtime) echo system api base layout ops ;;
    io | graph) echo system api base layout runtime ;;
    capi) echo system api base layout runtime io graph ;;
    *) return 1 ;;
  esac
}

# layer_of_header ROOT INCLUDER SPELLING
layer_of_header() {
  local path=${3:1:-1}
  if [[ $path == *..* || $path == /* ]]; then
    echo "a roundabout path"
  elif [[ $path == tensorops/* ]]; then
    echo api
  elif [[ $3 == \"* && -e $1/${2%/*}/$path ]]; then
    echo itself
  elif [[ $3 == \"* || -d $1/src/${path%%/*} ]]; then
    echo "${path%%/*}"
  else
    echo system
  fi
}

# Prints a line for each fault in the tree at $1.
violations() {
  local file header layer used uses
  while IFS=: read -r file header; do
    layer=${file#src/}
    layer=${layer%%/*}
    layer=${layer/include/api}
    uses=$(allowed "$layer") || echo "$file: $layer is not a known layer"
    used=$(layer_of_header "$1" "$file" "$header")
    [[ " itself $layer $uses " == *" $used "* ]] || echo "$file: $layer may not use $used"
  done < <(cd "$1" && grep -rE --exclude='*.md' '^\s*#\s*include\s*[<"]' src capi include |
    sed -E 's/:[^<"]*([<"][^>"]*[>"]).*/:\1/')
}

equals "$(violations "$SOURCE")" ""

# The check can fail.
mkdir -p planted/{capi,include,src/{backends/cpu,base,cli,extra,formula,runtime}}
echo '#include "core/tensor.h"' >planted/src/backends/cpu/a.cpp
echo '#  include <core/tensor.h>' >planted/src/base/b.h
echo '#include "../runtime/tensor.h"' >planted/src/cli/c.cpp
echo '#include "base/dims.h"  // a comment' >planted/src/cli/d.cpp
echo '#include "extra/e.h"' >planted/src/extra/e.cpp
echo '#include <cmath>' >planted/src/formula/f.h
echo '#include "base/dims.h"' >planted/src/runtime/fine.h
equals "$(violations planted | sort)" "src/backends/cpu/a.cpp: backends may not use runtime
src/base/b.h: base may not use runtime
src/cli/c.cpp: cli may not use a roundabout path
src/cli/d.cpp: cli may not use base
src/extra/e.cpp: extra is not a known layer
src/formula/f.h: formula may not use system"

#!/usr/bin/env bash
# Each layer includes only the layers below it. docs/internals/architecture.md says what each is for.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

# `api` is <tensorops/...>, `system` is any other header in angle brackets, and `geometry` is any folder of that
# name in ops.
public='system api'
runtime="$public base platform layout core dispatch"
backend="$public base platform layout formula geometry backends/common"
cpu="$backend backends/cpu backends/cpu/simd backends/cpu/parallel"

# What each layer may include, besides itself. A folder that is not listed belongs to the one around it.
declare -A allowed=(
  [api]=system
  [formula]=''
  [base]=$public
  [platform]="$public base"
  [layout]="$public base"
  [geometry]="$public base layout"
  [ops]="$public base layout formula geometry"
  [core]="$public base platform layout"
  [dispatch]="$runtime ops"
  [distributed]="$runtime ops"
  [io]=$runtime
  [graph/ir]=$runtime
  [graph/autodiff]="$runtime graph/ir"
  [graph/passes]="$runtime graph/ir"
  [graph/executor]="$runtime graph/ir graph/passes"
  [graph]="$runtime graph/ir graph/autodiff"
  [capi]="$runtime ops distributed io graph graph/executor"
  [backends/common]=$backend
  [backends/cpu]=$backend
  [backends/cpu/simd]=$backend
  [backends/cpu/parallel]=$backend
  [backends/cpu/elementwise]=$cpu
  [backends/cpu/reduce]="$cpu backends/cpu/elementwise"
  [backends/cpu/indexing]="$cpu backends/cpu/elementwise"
  [backends/cpu/fusion]="$cpu backends/cpu/gemm backends/cpu/narrow backends/cpu/quantised backends/cpu/conv backends/cpu/elementwise backends/cpu/reduce"
  [backends/cpu/gemm]=$cpu
  [backends/cpu/fourier]=$cpu
  [backends/cpu/narrow]="$cpu backends/cpu/gemm"
  [backends/cpu/quantised]="$cpu backends/cpu/gemm backends/cpu/narrow"
  [backends/cpu/conv]="$cpu backends/cpu/gemm"
  [backends/cpu/resample]=$cpu
  [backends/cpu/linalg]="$cpu backends/cpu/gemm"
  [backends/linalg]="$backend backends/cpu/parallel"
  [backends/cpu/nn]="$cpu backends/cpu/gemm backends/cpu/elementwise"
  [backends/cpu/sequence]="$cpu backends/cpu/gemm"
  [backends/cpu/distance]="$cpu backends/cpu/gemm backends/cpu/elementwise backends/cpu/reduce backends/cpu/indexing"
  [backends/gpu/kernels]=formula
  [backends/gpu]="$backend backends/gpu/kernels"
  [backends/cuda]="$backend backends/gpu backends/gpu/kernels"
  [backends/metal]="$backend backends/gpu backends/gpu/kernels"
  [backends/mpi]="$public base"
  [client]=$public
  [conformance]="$public client"
  [tools/common]="$public client"
  [tools/codegen]="$public client tools/common"
  [tools/cli]="$public client tools/common conformance"
  [python]=$public
)

# layer_of PATH sets `layer`, for a path within src.
layer_of() {
  layer=${1%/*}
  [[ $layer != ops*/geometry ]] || layer=geometry
  [[ $layer != include/* && $layer != tensorops ]] || layer=api
  while [[ ! -v allowed[$layer] && $layer == */* ]]; do layer=${layer%/*}; done
}

# layer_of_header ROOT INCLUDER SPELLING sets `layer`.
layer_of_header() {
  local path=${3:1:-1}
  if [[ $path == *..* || $path == /* ]]; then
    layer="a roundabout path"
  elif [[ $3 == \"* && $path != */* && -e $1/${2%/*}/$path ]]; then
    layer=itself
  elif [[ $3 == \"* || $path == tensorops/* || -d $1/src/${path%%/*} ]]; then
    layer_of "$path"
  else
    layer=system
  fi
}

# Prints a line for each fault in the tree at $1.
violations() {
  local file header own
  while IFS=: read -r file header; do
    layer_of "${file#src/}"
    own=$layer
    [[ -v allowed[$own] ]] || echo "$file: $own is not a known layer"
    layer_of_header "$1" "$file" "$header"
    [[ " itself $own ${allowed[$own]-} " == *" $layer "* ]] || echo "$file: $own may not use $layer"
  done < <(cd "$1" && grep -rE --exclude='*.md' '^\s*#\s*include\s*[<"]' src capi include python/src |
    sed -E 's/:[^<"]*([<"][^>"]*[>"]).*/:\1/')
}

equals "$(violations "$SOURCE")" ""

# The check can fail. plant FILE LINE
plant() { mkdir -p "planted/${1%/*}" && echo "$2" >"planted/$1"; }
mkdir -p planted/{capi,include}
plant python/src/a.cpp '#include "core/tensor.h"'
plant src/backends/cpu/conv/fine.cpp '#include "ops/conv/geometry/windows.h"'
plant src/backends/cpu/conv/b.cpp '#include "ops/schema.h"'
plant src/backends/cpu/gemm/c.cpp '#include "backends/cpu/distance/knn.h"'
plant src/base/d.h '#  include <core/tensor.h>'
plant src/conformance/references/e.cpp '#include "base/dims.h"  // a comment'
plant src/core/f.cpp '#include "dispatch/registry.h"'
plant src/extra/g.cpp '#include "extra/g.h"'
plant src/formula/h.h '#include <cmath>'
plant src/graph/ir/i.h '#include "graph/passes/fusion.h"'
plant src/tools/cli/j.cpp '#include "../../core/tensor.h"'
equals "$(violations planted | sort)" "python/src/a.cpp: python may not use core
src/backends/cpu/conv/b.cpp: backends/cpu/conv may not use ops
src/backends/cpu/gemm/c.cpp: backends/cpu/gemm may not use backends/cpu/distance
src/base/d.h: base may not use core
src/conformance/references/e.cpp: conformance may not use base
src/core/f.cpp: core may not use dispatch
src/extra/g.cpp: extra is not a known layer
src/formula/h.h: formula may not use system
src/graph/ir/i.h: graph/ir may not use graph/passes
src/tools/cli/j.cpp: tools/cli may not use a roundabout path"

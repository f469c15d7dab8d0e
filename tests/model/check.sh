#!/usr/bin/env bash
# Usage: check.sh setup|test, in the environment that CMakeLists.txt gives it.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname -- "$0")/../../cmake/setup.sh"
# shellcheck source=python/setup.sh
source "$root/python/setup.sh"
# shellcheck source=examples/llama_parts/setup.sh
source "$root/examples/llama_parts/setup.sh"
# shellcheck source=bench/llama_cpp.sh
source "$root/bench/llama_cpp.sh"

repository=HuggingFaceTB/SmolLM2-135M-Instruct
revision=12fd25f77366fa6b3b4b768ec3050bf629380bac
model=$root/.deps/${repository#*/}
peers=${TENSOROPS_BENCH_PYTHON:-$root/.deps/peers/bin/python}

skip() {
  echo "Skipped: $1"
  exit 77
}

download() {
  [[ $(cat "$model/revision" 2>/dev/null) != "$revision" ]] || return 0
  "$peers" - "$repository" "$revision" "$model" <<'END'
import sys
from huggingface_hub import hf_hub_download

repository, revision, folder = sys.argv[1:]
for name in "config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
    hf_hub_download(repository, name, revision=revision, local_dir=folder)
END
  echo "$revision" >"$model/revision"
}

compile() {
  local lib=$WORK/prefix/$LIBDIR output flags libs program
  env -u DESTDIR "$CMAKE" --install "$BUILD" --config "$CONFIG" --prefix "$WORK/prefix" >/dev/null
  export PKG_CONFIG_PATH=$lib/pkgconfig:${PKG_CONFIG_PATH-}
  output=$(pkg-config --cflags --libs tensorops "${llama_libraries[@]}")
  # shellcheck disable=SC2162 # pkg-config escapes the spaces in a path with backslashes.
  read -a libs <<<"$output"
  read -r -a flags <<<"-O2 $CFLAGS -std=c99 -pedantic -Wall -Wextra -Wshadow -Werror"
  for program in llama finetune; do
    "$CC" "${flags[@]}" "$root/examples/$program.c" "${libs[@]}" -Xlinker -rpath -Xlinker "$lib" -o "$WORK/$program"
  done
  "$CC" "${flags[@]}" -Wno-unused-function "$root/tests/model/text_driver.c" "${libs[@]}" \
    -Xlinker -rpath -Xlinker "$lib" -o "$WORK/text_driver"
}

setup() {
  want_python
  want_llama_libraries
  install_wanted
  python_env "$tools_env" "$root/python/requirements.txt"
  [[ -n ${TENSOROPS_BENCH_PYTHON-} ]] || python_env "$root/.deps/peers" "$root/bench/requirements.txt"
  install_llama_cpp "$peers"
  download
  compile
}

check() {
  local packages
  packages=$("$peers" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
  export LLAMA=$WORK/llama FINETUNE=$WORK/finetune MODEL=$model TENSOROPS=$BUILD/bin/tensorops
  export TEXT_DRIVER=$WORK/text_driver LLAMA_CPP_SOURCE=$llama_cpp_folder/source/vendor/llama.cpp
  export PYTHONPATH=$packages:$llama_cpp_folder/site:$BUILD/python
  exec "$tools_env/bin/python" -B -m pytest "$root/tests/model"
}

[[ -z ${TENSOROPS_SKIP_MODEL-} ]] || skip "TENSOROPS_SKIP_MODEL is set. .ci/run model runs these tests."
[[ $SOME_DTYPES == 0 ]] || skip "the build leaves out element types."
case ${1-} in
  setup) setup ;;
  test) check ;;
  *) die "Usage: check.sh setup|test" ;;
esac

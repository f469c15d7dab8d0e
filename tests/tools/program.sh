#!/usr/bin/env bash
# The `tensorops` program.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/../project/common.sh"
PATH=$BUILD/bin:$PATH

expect 0 tensorops --help
matches "$out" '^Usage: tensorops' '^  check '
usage=$out
expect 0 tensorops help
equals "$out" "$usage"
expect 0 tensorops check --help
matches "$out" --full '--backend NAME' '--seed N'
expect 0 tensorops --version
equals "$out" "tensorops $VERSION"

mkdir plugins
echo 'not a library' >plugins/broken.so
expect 0 env OMP_NUM_THREADS=3 TENSOROPS_PLUGIN_PATH="$scratch/plugins" tensorops info
matches "$out" '^Threads: 3$' '^  (sse2|neon) +cpu, built-in$' '^  enabled .*float32'
matches "$(sed -n '/^Skipped/,$p' <<<"$out")" 'plugins/broken\.so'
op_count=$(sed -n 's/^Ops: //p' <<<"$out")

expect 0 tensorops ops
matches "$out" '^  knn\(queries, base, mask\?; .*metric="euclidean".*\) -> distances, indices$' '^  clip\(x, min\?, max\?\) -> out$'
equals "$(grep -c '^  ' <<<"$out")" "$op_count"
expect 0 tensorops ops knn round
matches "$out" '^  k: int .*Required' 'One of: even, away' '^  Accuracy ' '^  forward .*(sse2|neon)'
expect 1 tensorops ops knn cdsit
matches "$err" 'cdsit.*cdist'
equals "$out" ""

expect 0 tensorops check --seed=7 abs negative
matches "$out" "^tensorops $VERSION on $(uname -s)" '^ok +abs ' '^ok +negative '
matches "${out##*$'\n'}" '^[1-9][0-9]* passed, 0 failed, [0-9]+ skipped$'
# --backend takes one word, so `abs` is an op. A command's name after another command is an op's name too.
expect 1 tensorops check --backend nowhere abs
matches "$err" "no backend named 'nowhere'"
expect 1 tensorops ops info
matches "$err" info
expect 1 tensorops check --backend nowhere
matches "$err" nowhere
expect 1 tensorops check no_such_op
matches "$err" no_such_op

data=$SOURCE/tests/io/data
seeds=$SOURCE/tests/fuzz/seeds
expect 0 tensorops inspect "$data/float32.npy"
matches "$out" 'a \.npy file$' '^  float32 +float32 +\[2, 3\] +24 B$' '^  all +1 +6 +24 B +32\.00$'
expect 0 tensorops inspect "$seeds/npz/cannot_be_had.npz"
matches "$out" 'a \.npz file$' '^Tensors that cannot be loaded'
expect 0 tensorops inspect "$seeds/safetensors/metadata.safetensors"
matches "$out" 'a \.safetensors file' '^Metadata$'
cp "$seeds/gguf/model.gguf" unnamed
expect 0 tensorops inspect unnamed
matches "$out" '^  llama.block_count +1$' '^  blk.0.ffn_up.weight +q8_0 +\[2, 32\] +68 B$' '^  q8_0 +1 +64 +68 B +8\.50$' \
  '^  tokenizer.ggml.tokens +\["a", "é", "\\x1b\[2J\\xff", "\\xc2\\x9b\\xe2\\x80\\xae", \.\.\.\] \(5 items\)$' \
  '^  bell\\x07\\n +float32'
head -c 100 unnamed >$'cut\e.gguf'
expect 1 tensorops inspect $'cut\e.gguf'
matches "$err" 'cut\?\.gguf: .*truncated'
mkfifo pipe
expect 1 tensorops inspect pipe
matches "$err" 'regular file'
echo 'some other model' >model.onnx
expect 1 tensorops inspect model.onnx
matches "$err" '^tensorops: model.onnx: it is not a GGUF, .safetensors, .npz or .npy file'
expect 1 tensorops inspect missing
matches "$err" '^tensorops: missing: cannot open the file: No such file'
cp "$seeds/safetensors/metadata.safetensors" blob
expect 0 tensorops inspect blob
matches "$out" 'a \.safetensors file'

# tests/model/test_mixes.py compares the results with llama.cpp's.
expect 0 tensorops quantize unnamed unnamed Q4_0
matches "$out" '^unnamed: quantised 2 of 3 tensors'
matches "$err" 'quantised already' '^100%$'
expect 0 tensorops inspect unnamed
matches "$out" '^  general.file_type +2$' '^  token_embd.weight +q8_0 ' '^  blk.0.ffn_up.weight +q4_0 '
expect 1 tensorops quantize "$seeds/gguf/nothing.gguf" out.gguf q4_0
matches "$err" 'nothing to quantise'

# misused CAUSE ARGUMENT...
misused() {
  expect 2 tensorops "${@:2}"
  matches "$err" "$1"
  equals "$out" ""
}
misused '^Usage'
misused "'inf' is not a command" inf
misused 'not expected: extra$' info extra
misused 'not expected: --all$' ops --all
misused 'not expected: --fast$' check --fast
misused '--backend: 1 required NAME missing' check --backend
misused "not '-1'" check --seed -1
misused "not '0x10'" check --seed 0x10
misused "'-1' is neither an option nor an op" ops -1
misused 'FILE is required' inspect
misused "'q7' is not one of .*q4_k_m" quantize unnamed out.gguf q7

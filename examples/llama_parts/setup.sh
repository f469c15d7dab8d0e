# shellcheck shell=bash
# Sourced after cmake/setup.sh by the scripts that build or lint examples/llama.c and finetune.c.

llama_libraries=(jansson oniguruma libutf8proc)

want_llama_libraries() {
  local packages=(libjansson-dev libonig-dev libutf8proc-dev) i
  [[ $(uname) != Darwin ]] || packages=("${llama_libraries[@]#lib}")
  for i in "${!packages[@]}"; do want "${packages[i]}" pkg-config --exists "${llama_libraries[i]}"; done
}

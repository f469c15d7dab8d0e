#!/usr/bin/env bash
# The plugin's selectors, signatures and constants, against Apple's metal-cpp headers.
# shellcheck source=tests/gpu/common.sh
source "$SOURCE/tests/gpu/common.sh"

# Apple ships them in the package of its MLX framework.
version=0.32.5
headers=$DEPS/metal-cpp-from-mlx-$version
if [[ ! -d $headers ]]; then
  python3 -m venv tools
  tools/bin/pip download --quiet --no-deps --only-binary=:all: --platform macosx_14_0_arm64 "mlx-metal==$version"
  python3 -m zipfile --extract mlx_metal-*.whl wheel
  mkdir -p "$DEPS"
  rm -rf "$headers.partial"
  cp -r wheel/mlx/include/metal_cpp "$headers.partial"
  mv "$headers.partial" "$headers"
fi

api=$SOURCE/src/backends/metal/api.h
expect 0 python3 "$SOURCE/tests/metal/check_api.py" "$api" "$headers"
echo "$out"

# The check can fail.
sed -e 's/Apple7 = 1007/Apple7 = 1008/; s/"endEncoding"/"endEncode"/; s/void(Size, Size)/void(Size, UInteger)/' \
  -e 's/"contents", void\*()/"commit", void()/' "$api" >wrong.h
expect 1 python3 "$SOURCE/tests/metal/check_api.py" wrong.h "$headers"
matches "$err" 'Apple7 is 1007, not 1008' 'endEncode\] is unknown' 'dispatchThreadgroups.* is \[' 'MTLBuffer commit\] is unknown'

#!/usr/bin/env bash
# The plugin's selectors, signatures, enums, structs, classes and functions, against Apple's metal-cpp headers.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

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

check_api() { python3 -B "$SOURCE/tests/backends/metal/check_api.py" "$1" "$headers"; }
expect 0 check_api "$SOURCE"
echo "$out"

# The check can fail.
mkdir -p planted/src/backends planted/tests/backends/metal
cp -r "$SOURCE/src/backends/metal" planted/src/backends
cp -r "$SOURCE/tests/backends/metal/emulator" planted/tests/backends/metal
complaints=()
# plant FILE SED_COMMAND REGEX
plant() {
  sed -i -e "$2" "planted/$1"
  complaints+=("$3")
}
folder=src/backends/metal
api=$folder/api.h
plant $api 's/Apple3 = 1003/Apple3 = 1004/' 'GPUFamily::Apple3 is 1003, not 1004'
plant $api 's/Safe = 0/Exact = 0/' 'MathMode::Exact is unknown'
plant $api 's/StorageMode : UInteger/StorageMode : uint32_t/' 'StorageMode is held in UInteger, not uint32_t'
plant $api 's/UInteger width;/UInteger x;/; s/UInteger depth;/UInteger width;/; s/UInteger x;/UInteger depth;/' \
  'Size has .*, not .*depth.*height.*width'
plant $api 's/^struct Size/struct Range { UInteger location; uint32_t length; };\n&/' 'Range has .*, not .*uint32_t'
plant $api 's/"endEncoding"/"endEncode"/' 'endEncode\] is unknown'
plant $api 's/"contents", void\*()/"commit", void()/' 'MTLBuffer commit\] is unknown'
plant $api 's/void(Size, Size)/void(Size, UInteger)/' 'dispatchThreadgroups.* is void\(Size, Size\), not'
plant $api 's/"count", UInteger/"count", bool/' 'count\] is UInteger\(\), not bool\(\)'
plant $api 's/void(LanguageVersion)/void(MathMode)/' 'setLanguageVersion:\] is void\(LanguageVersion\), not'
plant $api 's/void(An<"MTLBuffer">/void(An<"MTLTexture">/' 'setBuffer.* is void\(MTLBuffer\*.*, not void\(MTLTexture'
plant $api 's/^struct Size/constexpr int kNew = 1;\n&/' 'not understood: constexpr int kNew'
plant $folder/queue.cpp '1i Message<"enqueue", void()> enqueue;' 'queue.cpp goes around api.h: Message<'
plant $folder/driver.cpp '1i auto* send = runtime().objc_msgSend;' 'driver.cpp goes around api.h: objc_msgSend'
plant $folder/device.cpp 's/MathMode::Safe/MathMode{2}/' 'device.cpp goes around api.h: MathMode\{'
plant $folder/device.cpp 's/"MTLCompileOptions"/"MTLCompilerOptions"/' 'the class MTLCompilerOptions is unknown'
plant $folder/objc.h 's/(\*MTLCopyAllDevices)()/(*MTLCopyAllDevices)(bool)/' 'function MTLCopyAllDevices'
plant tests/backends/metal/emulator/commands.cpp 's/{"commit",/{"submit",/' "emulator's \[MTLCommandBuffer submit\] is unknown"
expect 1 check_api planted
matches "$err" "${complaints[@]}"

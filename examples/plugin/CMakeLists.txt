# A third party's plugin, built against an installed tensorops:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build
#   TENSOROPS_PLUGIN_PATH=$PWD/build <prefix>/bin/tensorops ops
#
# Or copy softshrink.so into the tensorops/ folder beside libtensorops.so, where it is found with no setting.
cmake_minimum_required(VERSION 3.21)
project(softshrink LANGUAGES C)

find_package(tensorops 1 REQUIRED)

# A plugin takes the headers alone. It does not link the library.
add_library(softshrink MODULE softshrink.c)
target_link_libraries(softshrink PRIVATE tensorops::headers)
set_target_properties(softshrink PROPERTIES PREFIX "" C_STANDARD 99 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden)

# The plugin needs nothing of Apple's to build: it opens the frameworks when a device is first used. So the tests
# can build it on Linux too, against a runtime of their own.
option(TENSOROPS_METAL "Build the Metal plugin, on macOS" ON)

add_library(tensorops_metal_code OBJECT EXCLUDE_FROM_ALL device.cpp driver.cpp objc.cpp plugin.cpp queue.cpp)
target_link_libraries(tensorops_metal_code PRIVATE tensorops_options)
tensorops_share_precompiled(tensorops_metal_code)
tensorops_embed(tensorops_metal_code tops::metal kPrelude prelude.h)
tensorops_embed(tensorops_metal_code tops::metal kEntry entry.h)

if(APPLE AND TENSOROPS_METAL)
  add_library(tensorops_metal MODULE)
  target_link_libraries(tensorops_metal PRIVATE tensorops_metal_code tensorops_gpu tensorops_geometry)
  tensorops_module(tensorops_metal metal)
endif()

// For a program that opens the library with dlopen.
#pragma once

#include <dlfcn.h>
#include <tensorops/tensorops.h>

#include <cstdio>

#define API(function) reinterpret_cast<decltype(&(function))>(dlsym(tops::test::library, #function))

namespace tops::test {

inline void* library = nullptr;

inline bool load(const char* path) {
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::printf("cannot load: %s\n", dlerror());
  return library != nullptr;
}

}  // namespace tops::test

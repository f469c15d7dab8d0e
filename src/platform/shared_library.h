// Finding and opening shared libraries.
#pragma once

#include <string>

namespace tops {

// The absolute path with no symbolic links. Fails with the system's reason.
std::string real_path(const std::string& path);

// The real folder of this library's file, wherever the current directory has gone since it was loaded.
std::string own_folder();

// Loads a library for good and returns one of its symbols. Fails with the reason.
void* load_symbol(const std::string& path, const char* symbol);

}  // namespace tops

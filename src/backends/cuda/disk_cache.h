// Compiled kernels, kept between runs in a folder of the user's. Any failure here only costs a compilation.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tops::cuda {

uint64_t checksum(std::string_view bytes);

// Nothing if there is no entry, or it is damaged.
std::optional<std::string> read_cached(const std::string& key);

void write_cached(const std::string& key, const std::string& image);

}  // namespace tops::cuda

// Which block format each tensor of a model gets. The mixes have llama.cpp's names, and make its choices for
// the usual transformers, so that a name such as q4_k_m means one size and one quality wherever it is made.
#pragma once

#include <string_view>
#include <vector>

#include "tools/cli/listing.h"
#include "tools/common/text.h"

namespace tops::tools {

struct Mix;

Strings mix_names();
// In either case. Null if there is none.
const Mix* find_mix(std::string_view name);

// The value for general.file_type.
uint32_t file_type_of(const Mix& mix);

// A format for each of the file's `tensors`, or null for one that stays as it is. If `pure`, no matrix gets
// more bits for its role.
std::vector<const char*> choose_formats(const Mix& mix, bool pure, const tops_gguf* file,
                                        const std::vector<ListedTensor>& tensors);

}  // namespace tops::tools

#include "tools/cli/mixes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>

namespace tops::tools {
namespace {

enum class Role { Other, Output, Value, Key, AttentionOutput, Down };

// A matrix, and what a rule may ask about it.
struct Place {
  Role role = Role::Other;
  bool is_expert = false;
  int64_t layer = 0;  // among the layers that have this role
  int64_t layers = 1;
  int64_t query_group = 1;  // how many heads share their keys and values
};

// Where several rules of a mix apply, the first holds.
struct Rule {
  Role role = Role::Other;
  const char* format = nullptr;
  bool (*applies)(const Place&) = [](const Place&) { return true; };
};

template <int Count> bool first(const Place& at) { return at.layer < Count; }
template <int Parts> bool first_part(const Place& at) { return at.layer < at.layers / Parts; }
// Shared values are small, so their bits are cheap.
bool widely_shared(const Place& at) { return at.query_group >= 4; }
// The first and the last eighth, and every third layer between them.
bool half_of_layers(const Place& at) {
  const int64_t past_start = at.layer - at.layers / 8;
  return past_start < 0 || past_start % 3 == 2 || at.layer >= at.layers * 7 / 8;
}

}  // namespace

struct Mix {
  std::string_view name;
  uint32_t file_type;
  const char* format;
  const char* output = "q6_k";
  std::array<Rule, 5> rules = {};
  const char* experts = nullptr;  // if they differ from the rest
};

namespace {

using enum Role;

// clang-format off
constexpr auto kMixes = std::to_array<Mix>({
    {"q8_0",   7,  "q8_0", "q8_0"},
    {"q6_k",   18, "q6_k"},
    {"q5_k_m", 17, "q5_k", "q6_k", {{{Value, "q6_k", half_of_layers}, {Down, "q6_k", half_of_layers}}}},
    {"q5_k_s", 16, "q5_k"},
    {"q5_1",   9,  "q5_1"},
    {"q5_0",   8,  "q5_0"},
    {"q4_k_m", 15, "q4_k", "q6_k", {{{Value, "q6_k", half_of_layers}, {Down, "q6_k", half_of_layers}}}},
    {"q4_k_s", 14, "q4_k", "q6_k", {{{Value, "q5_k", first<4>}, {Down, "q5_k", first_part<8>}}}},
    {"q4_1",   3,  "q4_1"},
    {"q4_0",   2,  "q4_0"},
    {"iq4_nl", 25, "iq4_nl", "q6_k", {{{Value, "q5_k", widely_shared}, {Down, "q5_k", first_part<8>}}}},
    {"mxfp4",  38, "mxfp4", "q8_0"},
    {"mxfp4_moe", 38, "q8_0", "q8_0", {}, "mxfp4"},
    {"q3_k_l", 13, "q3_k", "q6_k", {{{Value, "q5_k"}, {Down, "q5_k"}, {AttentionOutput, "q5_k"}}}},
    {"q3_k_m", 12, "q3_k", "q6_k", {{{Value, "q5_k", first<2>}, {Value, "q4_k"}, {Down, "q5_k", first_part<16>},
                                     {Down, "q4_k"}, {AttentionOutput, "q4_k"}}}},
    {"q3_k_s", 11, "q3_k"},
    {"q2_k",   10, "q2_k", "q6_k", {{{Value, "q4_k", widely_shared}, {Value, "q3_k"}, {Down, "q3_k"},
                                     {AttentionOutput, "q3_k"}}}},
});
// clang-format on

// Each of these is short for its medium mix.
constexpr std::array<std::string_view, 3> kShortNames = {"q5_k", "q4_k", "q3_k"};

// Matrices that are small and sensitive, or that are not used in products, so that llama.cpp needs floats.
constexpr auto kKeptNames = std::to_array<std::string_view>({"_norm.",
                                                             "ffn_gate_inp.",
                                                             "router",
                                                             "position_embd",
                                                             "pos_embd",
                                                             "token_types",
                                                             "rel_pos",
                                                             "attn_rel_b",
                                                             "patch_",
                                                             "conv1d",
                                                             "conv2d",
                                                             "conv.",
                                                             "conv_",
                                                             "codebook",
                                                             "altup",
                                                             "laurel",
                                                             "per_layer_model_proj",
                                                             "indexer.",
                                                             "hc_",
                                                             "time_mix_a",
                                                             "time_mix_decay",
                                                             "time_mix_first",
                                                             "time_mix_g1",
                                                             "time_mix_g2",
                                                             "time_mix_lerp",
                                                             "time_mix_v0",
                                                             "time_mix_v1",
                                                             "time_mix_v2",
                                                             "time_mix_w"});

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_quantisable(const ListedTensor& x) {
  const bool has_floats = x.encoding.format != nullptr || contains(x.encoding.name(), "float");
  return has_floats && x.weights > x.width() && x.name.ends_with("weight") &&
         std::ranges::none_of(kKeptNames, [&](std::string_view part) { return contains(x.name, part); });
}

Role role_of(const std::string& name, bool has_output) {
  if (name == (has_output ? "output.weight" : "token_embd.weight")) return Output;
  if (contains(name, "attn_v.") || contains(name, "attn_qkv") || contains(name, "attn_kv_b.")) return Value;
  if (contains(name, "attn_k.")) return Key;
  if (contains(name, "attn_output.")) return AttentionOutput;
  return contains(name, "ffn_down") ? Down : Other;
}

int64_t block_number(std::string_view name) {
  constexpr std::string_view kMark = "blk.";
  int64_t number = 0;
  if (const size_t at = name.find(kMark); at != std::string_view::npos)
    std::from_chars(&name[at] + kMark.size(), name.data() + name.size(), number);
  return number;
}

// One of the architecture's settings, of its first layer if they differ. 0 if the file does not say.
int64_t setting(const tops_gguf* file, const char* name) {
  const char* architecture =
      tops_gguf_value_string(tops_gguf_metadata(file, "general.architecture"), 0, nullptr);
  int64_t number = 0;
  if (architecture != nullptr)
    tops_gguf_value_int(tops_gguf_metadata(file, (std::string(architecture) + '.' + name).c_str()), 0,
                        &number);
  return number;
}

std::vector<Place> places_of(const tops_gguf* file, const std::vector<ListedTensor>& tensors) {
  const bool has_output = tops_gguf_has(file, "output.weight") != 0;
  const int64_t key_heads = setting(file, "attention.head_count_kv");
  const int64_t query_group = key_heads > 0 ? setting(file, "attention.head_count") / key_heads : 1;
  std::map<Role, std::map<int64_t, int64_t>> layers;  // by role, and by the number in the name
  for (const ListedTensor& x : tensors) layers[role_of(x.name, has_output)][block_number(x.name)] = 0;
  for (auto& [role, of_role] : layers) {
    for (int64_t next = 0; auto& [number, layer] : of_role) layer = next++;
  }
  std::vector<Place> places;
  for (const ListedTensor& x : tensors) {
    const Role role = role_of(x.name, has_output);
    places.push_back({role, contains(x.name, "exps."), layers[role][block_number(x.name)],
                      std::ssize(layers[role]), query_group});
  }
  return places;
}

const char* format_by_rules(const Mix& mix, const Place& at) {
  if (at.role == Output) return mix.output;
  if (at.is_expert && mix.experts != nullptr) return mix.experts;
  for (const Rule& rule : mix.rules) {
    if (rule.format != nullptr && rule.role == at.role && rule.applies(at)) return rule.format;
  }
  return mix.format;
}

// Attention is a small part of two kinds of model: those with eight experts, and those with 80 layers whose
// heads share their values.
const char* format_for_role(const Mix& mix, const Place& at, int64_t experts) {
  const char* format = format_by_rules(mix, at);
  constexpr std::array<std::string_view, 3> kCoarse = {"q3_k", "q4_k", "iq4_nl"};
  const bool is_coarse = std::ranges::count(kCoarse, format) > 0;
  if (experts == 8 && (at.role == Value || at.role == Key)) return "q8_0";
  if (experts == 8 && at.role == AttentionOutput && is_coarse) return "q5_k";
  return at.role == Value && at.layers == 80 && at.query_group > 1 && is_coarse ? "q5_k" : format;
}

// Where rows are not whole blocks of 256, a format with blocks of 32 and no fewer bits, or else none.
const char* format_that_fits(const char* format, int64_t width) {
  constexpr auto kNarrow = std::to_array<std::pair<std::string_view, const char*>>(
      {{"q2_k", "q4_0"}, {"q3_k", "q4_0"}, {"q4_k", "q5_0"}, {"q5_k", "q5_1"}, {"q6_k", "q8_0"}});
  const auto fits = [&](const char* each) { return width % tops_gguf_block_elements(each) == 0; };
  if (fits(format)) return format;
  for (const auto& [wide, narrow] : kNarrow) {
    if (wide == format && fits(narrow)) return narrow;
  }
  return nullptr;
}

}  // namespace

Strings mix_names() {
  Strings names;
  for (const Mix& mix : kMixes) names.emplace_back(mix.name);
  names.insert(names.end(), kShortNames.begin(), kShortNames.end());
  return names;
}

const Mix* find_mix(std::string_view name) {
  std::string lower;
  for (const unsigned char letter : name) lower += static_cast<char>(std::tolower(letter));
  if (std::ranges::count(kShortNames, lower) > 0) lower += "_m";
  const auto found = std::ranges::find(kMixes, lower, &Mix::name);
  return found == kMixes.end() ? nullptr : &*found;
}

uint32_t file_type_of(const Mix& mix) { return mix.file_type; }

std::vector<const char*> choose_formats(const Mix& mix, bool pure, const tops_gguf* file,
                                        const std::vector<ListedTensor>& tensors) {
  const std::vector<Place> places = places_of(file, tensors);
  const int64_t experts = setting(file, "expert_count");
  const char* uniform = mix.experts != nullptr ? mix.experts : mix.format;
  std::vector<const char*> formats(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_quantisable(tensors[i]))
      formats[i] =
          format_that_fits(pure ? uniform : format_for_role(mix, places[i], experts), tensors[i].width());
  }
  return formats;
}

}  // namespace tops::tools

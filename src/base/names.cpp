#include "base/names.h"

#include <algorithm>
#include <numeric>

#include "base/dtype.h"
#include "base/error.h"

namespace tops {
namespace {

// The names of a model's tensors often pass 100 characters.
constexpr size_t kMaxNameLength = 160;
constexpr size_t kMaxListed = 20;

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  const auto same = [&](size_t i, size_t j) { return lower(a[i - 1]) == lower(b[j - 1]); };
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

// Empty if nothing is close enough to have been meant.
std::string_view nearest(std::string_view name, const Names& known) {
  if (name.empty() || name.size() > kMaxNameLength) return {};
  std::string_view best;
  size_t least = name.size() / 2 + 1;
  for (const std::string_view candidate : known) {
    const size_t distance = edit_distance(name, candidate);
    if (distance < least) {
      least = distance;
      best = candidate;
    }
  }
  if (!best.empty()) return best;
  const auto longer = std::ranges::find_if(known, [&](std::string_view k) { return k.starts_with(name); });
  return longer == known.end() ? best : *longer;
}

}  // namespace

std::string quoted(std::string_view name) {
  return concat("'", name.substr(0, kMaxNameLength), name.size() > kMaxNameLength ? "...'" : "'");
}

std::string joined(const Names& names) {
  std::string text;
  for (const std::string_view name : names) text += concat(text.empty() ? "" : ", ", name);
  return text;
}

std::string unknown_name(std::string_view what, std::string_view name, const Names& known) {
  std::string text = concat("unknown ", what, " ", quoted(name));
  if (const std::string_view meant = nearest(name, known); !meant.empty()) {
    text += concat("; did you mean ", quoted(meant), "?");
  }
  if (known.empty()) return text + " (there are none)";
  return known.size() <= kMaxListed ? concat(text, " (known: ", joined(known), ")") : text;
}

tops_dtype find_dtype(std::string_view name) {
  const tops_dtype found = dtype_where([name](const DtypeTraits& type) { return name == type.name; });
  if (found != TOPS_DTYPE_NONE) return found;
  Names known;
  for (tops_dtype dtype = TOPS_BOOL; dtype < kDtypeCount; ++dtype) known.emplace_back(dtype_name(dtype));
  fail(TOPS_ERROR_NOT_FOUND, unknown_name("type", name, known));
}

}  // namespace tops

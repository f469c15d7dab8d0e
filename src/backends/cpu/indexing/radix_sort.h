// Radix sort and radix select, for unsigned keys. Entries come in order of their index, which breaks ties.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>

namespace tops::cpu {

template <class Key> struct Entry {
  Key key;
  Key index;

  friend bool operator<(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.index < b.index); }
};

// Fewer entries than these do not repay a histogram.
inline constexpr int64_t kMinForRadix = 32;
inline constexpr int64_t kMinForSelect = 96;

// A least-significant-digit radix sort, with a pass for each byte that the keys do not all share. Returns the
// array that holds the result. Here and below, `spare` is a buffer as long as `entries`.
template <class Key> Entry<Key>* sort_entries(std::span<Entry<Key>> entries, Entry<Key>* spare) {
  if (std::ssize(entries) < kMinForRadix) {
    std::sort(entries.begin(), entries.end());
    return entries.data();
  }
  std::array<std::array<Key, 256>, sizeof(Key)> counts = {};
  for (const Entry<Key> entry : entries) {
    for (size_t byte = 0; byte < sizeof(Key); ++byte) ++counts[byte][entry.key >> 8 * byte & 255];
  }
  Entry<Key>* from = entries.data();
  for (size_t byte = 0; byte < sizeof(Key); ++byte) {
    std::array<Key, 256>& starts = counts[byte];
    if (starts[from->key >> 8 * byte & 255] == static_cast<Key>(entries.size())) continue;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Key{0});
    for (const Entry<Key> entry : std::span(from, entries.size()))
      spare[starts[entry.key >> 8 * byte & 255]++] = entry;
    std::swap(from, spare);
  }
  return from;
}

// A histogram of the keys' range finds the few entries among which the k-th smallest lies.
template <class Key> Entry<Key> kth_smallest(std::span<Entry<Key>> entries, int64_t k, Entry<Key>* spare) {
  Key least = ~Key{0};
  Key greatest = 0;
  for (const Entry<Key>& entry : entries) {
    least = std::min(least, entry.key);
    greatest = std::max(greatest, entry.key);
  }
  const int shift = std::max(static_cast<int>(std::bit_width(greatest - least)) - 8, 0);
  std::array<Key, 256> counts = {};
  for (const Entry<Key>& entry : entries) ++counts[(entry.key - least) >> shift];
  Key bucket = 0;
  for (; static_cast<int64_t>(counts[bucket]) < k; ++bucket) k -= static_cast<int64_t>(counts[bucket]);
  Entry<Key>* end = std::copy_if(entries.begin(), entries.end(), spare,
                                 [=](Entry<Key> entry) { return (entry.key - least) >> shift == bucket; });
  std::nth_element(spare, spare + k - 1, end);
  return spare[k - 1];
}

// Moves the k smallest entries to the front, and returns the greatest of them. They stay in order of their
// index, unless both k and the number of entries are too small for a histogram.
template <class Key>
[[gnu::noinline]] Entry<Key> keep_smallest(std::span<Entry<Key>> entries, int64_t k, Entry<Key>* spare) {
  if (k < kMinForRadix && std::ssize(entries) < kMinForSelect) {
    std::nth_element(entries.begin(), entries.begin() + k - 1, entries.end());
    return entries[k - 1];
  }
  const Entry<Key> last = kth_smallest(entries, k, spare);
  Entry<Key>* end = entries.data();
  for (const Entry<Key> entry : entries) {
    *end = entry;
    // With no branch, since half of them would be mispredicted.
    end += int{entry.key < last.key} + (int{entry.key == last.key} & int{entry.index <= last.index});
  }
  return last;
}

}  // namespace tops::cpu

// isin. Both operands become keys of one type, and the test elements a set of the kind that suits them.
#include "backends/cpu/indexing/sort_keys.h"
#include "backends/cpu/kernels.h"

namespace tops::cpu {
namespace {

constexpr int64_t kTile = 1024;

template <class Key> class KeySet {
 public:
  // The memory depends on the sizes alone, as a plan needs.
  KeySet(Call call, int64_t count, int64_t lookups)
      : keys_(call.scratch<Key>(count)),
        slot_count_(count <= kMaxFew ? 1
                                     : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(
                                           std::max(3 * count, std::min(16 * count, kCachedSlots)))))),
        table_bytes_(count <= kMaxFew ? kCacheLine
                                      : std::max(slot_count_ * int64_t{sizeof(Key)},
                                                 8 * std::min(lookups, kMaxMarks / 8))),
        table_(call.scratch<uint8_t>(table_bytes_)) {}

  Key* keys() const { return keys_; }

  // Makes the set of the first `count` keys.
  void build(Call call, int64_t count) {
    count_ = count;
    if (count <= kMaxFew) return;
    Key greatest = 0;
    for (const Key key : std::span(keys_, count)) {
      least_ = std::min(least_, key);
      greatest = std::max(greatest, key);
    }
    has_highest_ = greatest == kEmpty;
    if (greatest - least_ < static_cast<uint64_t>(table_bytes_ - 1)) {
      kind_ = Kind::Marks;
      mark_count_ = greatest - least_ + 1;
      std::fill_n(table_, size_t{mark_count_} + 1, 0);
      for (const Key key : std::span(keys_, count)) table_[key - least_] = 1;
    } else {
      kind_ = fill_slots(call) ? Kind::Hashed : Kind::Sorted;
      if (kind_ == Kind::Sorted) std::sort(keys_, keys_ + count);
    }
  }

  // Both arrays have room for whole vectors.
  void look_up(const Key* keys, uint8_t* found, int64_t count) const {
    if (kind_ == Kind::Few) {
      for (int64_t i = 0; i < count; i += Vec<Key>::kLanes) {
        const Vec<Key> own = load(keys + i);
        Mask<Key> is_found = Vec<Key>(0) == Vec<Key>(1);
        for (const Key key : std::span(keys_, count_)) is_found = is_found || own == Vec<Key>(key);
        store(reinterpret_cast<Boolean*>(found + i), is_found);
      }
    } else if (kind_ == Kind::Marks) {
      const KeySet own = *this;  // which the stores of bytes cannot change
      for (int64_t i = 0; i < count; ++i)
        found[i] = own.table_[std::min<Key>(keys[i] - own.least_, own.mark_count_)];
    } else if (kind_ == Kind::Hashed) {
      look_up_slots(keys, found, count);
    } else {
      for (int64_t i = 0; i < count; ++i)
        found[i] = std::binary_search(keys_, keys_ + count_, keys[i]) ? 1 : 0;
    }
  }

 private:
  enum class Kind {
    Few,     // a vector is compared with each
    Marks,   // a byte for each key in their range
    Hashed,  // open addressing
    Sorted,  // for keys that defeat the hash
  };

  static constexpr int64_t kMaxFew = 16;
  static constexpr int64_t kCachedSlots = 1 << 16;
  static constexpr int64_t kMaxMarks = 4 << 20;
  static constexpr int kMaxProbes = 64;
  static constexpr Key kEmpty = ~Key{0};

  Key* slots() const { return reinterpret_cast<Key*>(table_); }

  uint64_t home_of(uint64_t key) const {
    return (key ^ key >> 29) * 0x9e3779b97f4a7c15 >>
           (std::countl_zero(static_cast<uint64_t>(slot_count_)) + 1);
  }

  // The slot that holds the key, or the first empty one after its home, or where the search gave up.
  Key* probe(Key key, uint64_t at) const {
    for (int left = kMaxProbes; left > 0 && slots()[at] != key && slots()[at] != kEmpty; --left)
      at = (at + 1) & (slot_count_ - 1);
    return slots() + at;
  }

  bool fill_slots(Call call) const {
    std::fill_n(slots(), slot_count_, kEmpty);
    for (int64_t i = 0; i < count_; ++i) {
      if ((i + 1) % kCachedSlots == 0) call.stop_if_cancelled();
      Key* slot = probe(keys_[i], home_of(keys_[i]));
      if (*slot != keys_[i] && *slot != kEmpty) return false;
      *slot = keys_[i];
    }
    return true;
  }

  // The homes are read first, with no branch that would wait for them.
  void look_up_slots(const Key* keys, uint8_t* found, int64_t count) const {
    const KeySet own = *this;
    std::array<Key, kTile> held;
    std::array<uint16_t, kTile> unsettled;
    for (int64_t i = 0; i < count; ++i) held[i] = own.slots()[own.home_of(keys[i])];
    int64_t left = 0;
    for (int64_t i = 0; i < count; ++i) {
      unsettled[left] = static_cast<uint16_t>(i);
      left += int{held[i] != keys[i]} & int{held[i] != kEmpty};
    }
    for (const uint16_t i : std::span(unsettled).first(left))
      held[i] = *own.probe(keys[i], own.home_of(keys[i]));
    for (int64_t i = 0; i < count; ++i) found[i] = keys[i] == kEmpty ? own.has_highest_ : held[i] == keys[i];
  }

  Key* keys_;
  int64_t slot_count_;
  int64_t table_bytes_;
  uint8_t* table_;
  Kind kind_ = Kind::Few;
  int64_t count_ = 0;
  Key least_ = kEmpty;
  Key mark_count_ = 0;
  bool has_highest_ = false;  // the key that marks an empty slot
};

template <class Key> void look_up_all(Call call, tops_dtype common, const tops_operand& out) {
  const auto as_line = [&](int slot) {
    const tops_operand& given = *call.input(slot);
    return row_major(address_of(is_scalar(given) ? given : row_major_as(call, given, given.dtype)),
                     given.dtype, 0);
  };
  const Matrix x = as_line(0);
  const Matrix tests = as_line(1);
  const int64_t count = contiguous_count(out);
  int64_t test_count = element_count(shape_of(*call.input(1)));
  KeySet<Key> set(call, test_count, count);
  if (call.is_preparing()) return;
  const SortKeys<Key> reader(common);
  if (test_count > 0 && !reader.read(set.keys(), 0, tests, 1, test_count))
    test_count = std::remove(set.keys(), set.keys() + test_count, ~Key{0}) - set.keys();  // the NaNs
  set.build(call, test_count);
  const uint8_t flip = call.flag("invert") ? 1 : 0;
  parallel_ranges(
      call, ceil_div(count, kTile), bytes_of(count, 24), [&](int64_t begin, int64_t end, int /*worker*/) {
        std::array<Key, kTile> keys;
        std::array<uint8_t, kTile> found;
        for (int64_t first = begin * kTile; first < std::min(end * kTile, count); first += kTile) {
          const int64_t own = std::min(kTile, count - first);
          reader.read(keys.data(), 0, x.at(0, first), 1, own);
          std::fill(keys.data() + own, keys.data() + round_up(own, Vec<Key>::kLanes), 0);
          set.look_up(keys.data(), found.data(), own);
          std::transform(found.data(), found.data() + own,
                         reinterpret_cast<uint8_t*>(address_of(out)) + first,
                         [bit = flip](uint8_t is_found) { return is_found ^ bit; });
        }
      });
}

const char* isin(Call call) {
  const tops_dtype common = exact_common(call.input(0)->dtype, call.input(1)->dtype);
  if (common == TOPS_DTYPE_NONE) return "no type holds the values of both operands";
  write_row_major(call, *call.output(), [&](const tops_operand& out) {
    dtype_size(common) <= 4 ? look_up_all<uint32_t>(call, common, out)
                            : look_up_all<uint64_t>(call, common, out);
  });
  return nullptr;
}

}  // namespace

void add_isin(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel("isin", or_declines<isin>, nullptr)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu

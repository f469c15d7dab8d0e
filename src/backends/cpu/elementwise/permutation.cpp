// random_permutation: a sort of random keys. They are uniform, so two counting sorts on their leading bits
// leave about one in each bin, and the time is linear. The first cuts them into buckets that fit the cache.
#include <numeric>

#include "backends/cpu/elementwise/random_stream.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"

namespace tops::cpu {
namespace {

constexpr int kBucketBits = 12;      // the usual size of a bucket
constexpr int kMaxBucketsBits = 12;  // more buckets than that would be written to slowly

// An entry is one word: a key's leading bits, and then its index.
class Shuffle {
 public:
  Shuffle(Call call, int64_t count)
      : call_(call),
        stream_(call, 0),
        index_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(count)))),
        first_bits_(std::clamp(index_bits_ - kBucketBits, 0, kMaxBucketsBits)),
        buckets_(int64_t{1} << first_bits_),
        bins_(int64_t{2} << (index_bits_ - first_bits_)),
        bytes_(bytes_of(count, 64)),
        pieces_(Split::into(std::max(threads_for_bytes(call, bytes_), bytes_ / kMaxTaskBytes), count)),
        entries_(call.scratch<uint64_t>(count)),
        ends_(call.scratch<int64_t>(pieces_.count() * buckets_)),
        counts_(call.scratch<int64_t>((pieces_.count() == 1 ? 1 : call->threads) * bins_)) {}

  void write(uint64_t* out) const {
    if (call_.is_preparing()) return;
    std::fill_n(ends_, pieces_.count() * buckets_, 0);
    if (buckets_ > 1) for_each_entry([](int64_t& count, uint64_t /*entry*/) { ++count; });
    for (int64_t bucket = 0, start = 0; bucket < buckets_; ++bucket) {
      for (int64_t piece = 0; piece < pieces_.count(); ++piece) {
        int64_t& own = ends_[piece * buckets_ + bucket];
        start += std::exchange(own, start) + (buckets_ == 1 ? pieces_[piece].count : 0);
      }
    }
    for_each_entry([to = entries_](int64_t& end, uint64_t entry) { to[end++] = entry; });
    const int64_t* ends = ends_ + (pieces_.count() - 1) * buckets_;
    parallel_ranges(
        call_, buckets_, pieces_.count() == 1 ? 0 : bytes_, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t bucket = begin; bucket < end; ++bucket) {
            const int64_t first = bucket == 0 ? 0 : ends[bucket - 1];
            sort_bucket({entries_ + first, entries_ + ends[bucket]}, counts_ + worker * bins_, out + first);
          }
        });
  }

 private:
  uint64_t index_mask() const { return (uint64_t{1} << index_bits_) - 1; }

  // Calls visit(the piece's number for the entry's bucket, the entry).
  template <class Visit> void for_each_entry(Visit visit) const {
    call_.parallel_for(pieces_.count(), [&](int64_t piece, int) {
      int64_t* numbers = ends_ + piece * buckets_;
      const uint64_t kept = ~index_mask();
      const int shift = 63 - first_bits_;
      const Range own = pieces_[piece];
      std::array<uint64_t, RandomStream::kTile> keys;
      for (int64_t first = own.first; first < own.end(); first += RandomStream::kTile) {
        const Range tile = own.part(first, RandomStream::kTile);
        stream_.draw_half(tile, 0, keys.data());
        for (int64_t n = 0; n < tile.count; ++n)
          visit(numbers[keys[n] >> 1 >> shift], (keys[n] & kept) | (first + n));
      }
    });
  }

  void sort_bucket(std::span<const uint64_t> entries, int64_t* starts, uint64_t* out) const {
    const auto bin = [shift = 63 - index_bits_, last = bins_ - 1](uint64_t entry) {
      return entry >> shift & last;
    };
    std::fill_n(starts, bins_, 0);
    for (const uint64_t entry : entries) ++starts[bin(entry)];
    std::exclusive_scan(starts, starts + bins_, starts, int64_t{0});
    for (const uint64_t entry : entries) out[starts[bin(entry)]++] = entry;
    const int64_t count = std::ssize(entries);
    // A pass of exchanges has no branch to mispredict, and leaves little for the insertions.
    uint64_t greatest = count > 0 ? out[0] : 0;
    for (int64_t n = 1; n < count; ++n) {
      const uint64_t entry = out[n];
      out[n - 1] = std::min(greatest, entry);
      out[n] = greatest = std::max(greatest, entry);
    }
    const uint64_t mask = index_mask();
    for (int64_t n = 1; n < count; ++n) {
      for (int64_t at = n; at > 0 && (out[at - 1] | mask) >= out[at] && precedes(out[at], out[at - 1]); --at)
        std::swap(out[at - 1], out[at]);
    }
    for (int64_t n = 0; n < count; ++n) out[n] &= mask;
  }

  // Where the leading bits tie, the whole keys are drawn again.
  bool precedes(uint64_t a, uint64_t b) const {
    if ((a ^ b) > index_mask()) return a < b;
    const auto whole = [this](uint64_t entry) {
      return std::pair(stream_.fraction_at(static_cast<int64_t>(entry & index_mask())).high, entry);
    };
    return whole(a) < whole(b);
  }

  Call call_;
  RandomStream stream_;
  int index_bits_;
  int first_bits_;  // of a key, which choose its bucket
  int64_t buckets_;
  int64_t bins_;  // in a bucket
  int64_t bytes_;
  Split pieces_;
  uint64_t* entries_;
  int64_t* ends_;    // for each piece and bucket: how many entries it has, and then where they end
  int64_t* counts_;  // for each worker and bin
};

void permutation(Call call) {
  const tops_operand& out = *call.output();
  // An entry must hold the bits that choose its bin.
  if (out.shape[0] >= int64_t{1} << 31) fail(TOPS_ERROR_UNSUPPORTED, "n is 2^31 or more");
  const bool is_direct = dtype_size(out.dtype) == 8 && contiguous_count(out) >= 0;
  const tops_operand& order = is_direct ? out : *call.temporary(TOPS_INT64, shape_of(out));
  Shuffle(call, out.shape[0]).write(reinterpret_cast<uint64_t*>(address_of(order)));
  if (!is_direct) call.run("cast", {&order}, &out);
}

}  // namespace

void add_permutation(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<permutation>("random_permutation")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu

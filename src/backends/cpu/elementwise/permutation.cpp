// random_permutation: a sort of random keys. They are uniform, so two counting sorts on their leading bits
// leave about one in each bin, and the time is linear. The first cuts them into buckets that fit the cache.
#include <numeric>

#include "backends/cpu/elementwise/random_stream.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu {
namespace {

constexpr int kBucketBits = 12;      // the usual size of a bucket
constexpr int kMaxBucketsBits = 12;  // more buckets than that would be written to slowly
// Up to this size a key's first word seldom ties with another's, so the second is not drawn.
constexpr int kMaxBitsByOneWord = 24;

using Entries = Vec<uint64_t>;

// Orders the entries of each pair of neighbours.
void exchange_pairs(uint64_t* entries, int64_t count) {
  for (int64_t n = 0; n + Entries::kLanes <= count; n += Entries::kLanes) {
    const Entries own = load(entries + n);
    const Entries other = shuffle<Butterfly<1>>(own, own);
    store(entries + n, select((lane_numbers<uint64_t>() & 1) == 0, minimum(own, other), maximum(own, other)));
  }
}

// An entry is one word: a key's leading bits, and then its index.
class Shuffle {
 public:
  Shuffle(Call call, int64_t count)
      : call_(call),
        stream_(call, 0),
        index_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(count)))),
        first_bits_(std::clamp(index_bits_ - kBucketBits, 0, kMaxBucketsBits)),
        buckets_(int64_t{1} << first_bits_),
        bins_(int64_t{1} << (index_bits_ - first_bits_)),
        bytes_(bytes_of(count, 64)),
        pieces_(Split::into(
            buckets_ == 1 ? 1 : std::max(threads_for_bytes(call, bytes_), bytes_ / kMaxTaskBytes), count)),
        entries_(call.scratch<uint64_t>(count)),
        ends_(call.scratch<int64_t>(pieces_.count() * buckets_)),
        counts_(call.scratch<uint32_t>((pieces_.count() == 1 ? 1 : call->threads) * bins_)) {}

  void write(uint64_t* out) const {
    if (call_.is_preparing()) return;
    if (buckets_ == 1) {
      draw(pieces_[0], entries_);
      return sort_bucket({entries_, entries_ + pieces_.extent}, counts_, out);
    }
    fill_buckets(out);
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
  bool draws_one_word() const { return index_bits_ <= kMaxBitsByOneWord; }
  // The bits of an entry that are not its key's.
  uint64_t index_mask() const { return (uint64_t{1} << (draws_one_word() ? 32 : index_bits_)) - 1; }

  void draw(Range range, uint64_t* all) const {
    const uint64_t kept = ~index_mask();
    for (int64_t first = range.first; first < range.end(); first += RandomStream::kTile) {
      const Range tile = range.part(first, RandomStream::kTile);
      draws_one_word() ? stream_.draw_first_word(tile, all + first) : stream_.draw_half(tile, 0, all + first);
      for (int64_t n = first; n < tile.end(); ++n) all[n] = (all[n] & kept) | n;
    }
  }

  // `spare` holds the entries on their way.
  void fill_buckets(uint64_t* spare) const {
    const auto for_each_entry = [&](int64_t piece, auto visit) {
      int64_t* numbers = ends_ + piece * buckets_;
      const int shift = 64 - first_bits_;
      for (const uint64_t entry : std::span(spare + pieces_[piece].first, pieces_[piece].count))
        visit(numbers[entry >> shift], entry);
    };
    std::fill_n(ends_, pieces_.count() * buckets_, 0);
    call_.parallel_for(pieces_.count(), [&](int64_t piece, int) {
      draw(pieces_[piece], spare);
      for_each_entry(piece, [](int64_t& count, uint64_t /*entry*/) { ++count; });
    });
    for (int64_t bucket = 0, start = 0; bucket < buckets_; ++bucket) {
      for (int64_t piece = 0; piece < pieces_.count(); ++piece)
        start += std::exchange(ends_[piece * buckets_ + bucket], start);
    }
    call_.parallel_for(pieces_.count(), [&](int64_t piece, int) {
      for_each_entry(piece, [to = entries_](int64_t& end, uint64_t entry) { to[end++] = entry; });
    });
  }

  void sort_bucket(std::span<const uint64_t> entries, uint32_t* starts, uint64_t* out) const {
    const auto bin = [shift = 64 - index_bits_, last = bins_ - 1](uint64_t entry) {
      return entry >> shift & last;
    };
    std::fill_n(starts, bins_, 0);
    for (const uint64_t entry : entries) ++starts[bin(entry)];
    std::exclusive_scan(starts, starts + bins_, starts, uint32_t{0});
    for (const uint64_t entry : entries) out[starts[bin(entry)]++] = entry;
    const int64_t count = std::ssize(entries);
    // Exchanging neighbours runs in vectors, and leaves little for the insertions, whose branches are costly.
    constexpr int kRounds = 6;
    for (int round = 0; round < kRounds && count > Entries::kLanes; ++round)
      exchange_pairs(out + round % 2, count - round % 2);
    const uint64_t mask = index_mask();
    for (int64_t first = 1; first < count; first += Entries::kLanes) {
      const int64_t end = std::min(first + Entries::kLanes, count);
      if (end < count && ((load(out + first - 1) | mask) >= load(out + first)).bits() == 0) continue;
      for (int64_t n = first; n < end; ++n) {
        for (int64_t at = n; at > 0 && (out[at - 1] | mask) >= out[at] && precedes(out[at], out[at - 1]);
             --at)
          std::swap(out[at - 1], out[at]);
      }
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
  int64_t* ends_;     // for each piece and bucket: how many entries it has, and then where they end
  uint32_t* counts_;  // for each worker and bin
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

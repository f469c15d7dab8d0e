// sort, argsort and topk.
#include <numeric>

#include "backends/cpu/indexing/quicksort.h"
#include "backends/cpu/indexing/short_lines.h"
#include "backends/cpu/indexing/top_k.h"
#include "backends/cpu/kernels.h"

namespace tops::cpu {
namespace {

// Sorts one line at a time, on one thread or on all the call's.
template <class Key> class LineSorter {
  using Signed = std::make_signed_t<Key>;

 public:
  static int64_t bytes_for(int64_t length) { return round_up(length, kBlock) * int64_t{16 + sizeof(Key)}; }

  LineSorter(const SortProblem<Key>& problem, std::byte* memory, bool is_shared)
      : problem_(problem),
        length_(problem.length),
        words_(reinterpret_cast<int64_t*>(memory)),
        spare_(words_ + round_up(length_, kBlock)),
        keys_(reinterpret_cast<Key*>(spare_ + round_up(length_, kBlock))),
        is_shared_(is_shared) {}

  void write_indices(int64_t line) const {
    problem_.keys.read(keys_, 0, problem_.line_of_x(line), 1, length_);
    find_order();
    transfer(problem_.line_of_out(line), row_major(words_, TOPS_INT64, 0), 1, problem_.k);
  }

  // Equal elements are usually identical, and then their order does not matter.
  void write_values(int64_t line) const {
    const Matrix from = problem_.line_of_x(line);
    const Matrix to = problem_.line_of_out(line);
    if (problem_.keys.read(keys_, 0, from, 1, length_)) {
      const std::span keys(keys_, length_);
      for (Key& key : keys) key ^= SortKeys<Key>::kMiddle;
      sort(reinterpret_cast<Signed*>(keys_), length_);
      for (Key& key : keys) key ^= SortKeys<Key>::kMiddle;
      return problem_.keys.write(to, keys_, length_);
    }
    find_order();
    const auto size = static_cast<size_t>(dtype_size(to.dtype));
    for (int64_t n = 0; n < length_; ++n) std::memcpy(to.at(0, n).data, from.at(0, words_[n]).data, size);
  }

 private:
  template <class Word> void sort(Word* words, int64_t count) const {
    auto* spare = reinterpret_cast<Word*>(spare_);
    if (is_shared_ && count == length_) return quicksort(problem_.call, std::span(words, count), spare);
    quicksort(std::span(words, count), spare);
  }

  // Leaves the indices in `words_`.
  void find_order() const {
    std::iota(words_, words_ + length_, 0);
    order(std::span(words_, length_), keys_, true);
  }

  // Each word gets as many of its key's leading bits as fit above its index. Words that tie in those are
  // ordered again, by the bits that follow.
  void order(std::span<int64_t> words, const Key* keys, bool is_whole) const {
    const auto key_of = [=](int64_t n) { return keys[is_whole ? n : words[n]]; };
    const int64_t count = std::ssize(words);
    Key least = ~Key{0};
    Key greatest = 0;
    for (int64_t n = 0; n < count; ++n) {
      least = std::min(least, key_of(n));
      greatest = std::max(greatest, key_of(n));
    }
    if (least == greatest) return;
    if (is_whole && greatest - least < kMaxCounted && count >= static_cast<int64_t>(greatest - least))
      return count_order(least, greatest - least);
    const int index_bits = std::bit_width(static_cast<uint64_t>(length_ - 1));
    const int dropped =
        std::max(static_cast<int>(std::bit_width(static_cast<Key>(greatest - least))) + index_bits - 63, 0);
    for (int64_t n = 0; n < count; ++n)
      words[n] |= static_cast<int64_t>(uint64_t{key_of(n) - least} >> dropped << index_bits);
    sort(words.data(), count);
    const int64_t index_mask = (int64_t{1} << index_bits) - 1;
    for (int64_t first = 0, end = 1; dropped > 0 && first < count; first = end++) {
      while (end < count && (words[end] ^ words[first]) <= index_mask) ++end;
      if (end - first == 1) continue;
      for (int64_t& word : words.subspan(first, end - first)) word &= index_mask;
      order(words.subspan(first, end - first), keys, false);
    }
    for (int64_t& word : words) word &= index_mask;
  }

  // A counting sort, for keys that are close together.
  void count_order(Key least, Key range) const {
    std::array<int64_t, kMaxCounted> starts;
    std::fill_n(starts.data(), range + 1, 0);
    for (const Key key : std::span(keys_, length_)) ++starts[key - least];
    std::exclusive_scan(starts.data(), starts.data() + range + 1, starts.data(), int64_t{0});
    for (int64_t n = 0, length = length_; n < length; ++n) words_[starts[keys_[n] - least]++] = n;
  }

  static constexpr Key kMaxCounted = 512;

  const SortProblem<Key>& problem_;
  int64_t length_;
  int64_t* words_;
  int64_t* spare_;
  Key* keys_;
  bool is_shared_;
};

template <class Key>
void sort_long_lines(const SortProblem<Key>& problem, void (LineSorter<Key>::*write)(int64_t) const) {
  constexpr int64_t kMinShared = 1 << 15;
  constexpr int64_t kCost = 128;
  const Call call = problem.call;
  const int64_t lines = problem.lines.count();
  const int64_t each = LineSorter<Key>::bytes_for(problem.length);
  const int64_t line_bytes = bytes_of(problem.length, kCost);
  if ((lines < call->threads && problem.length >= kMinShared) || line_bytes > kMaxTaskBytes * 4) {
    const LineSorter<Key> sorter(problem, call.scratch<std::byte>(each), true);
    for (int64_t line = 0; line < lines && !call.is_preparing(); ++line) (sorter.*write)(line);
    return;
  }
  share_lines(problem, kCost, each, [&](int64_t line, std::byte* memory) {
    (LineSorter<Key>(problem, memory, false).*write)(line);
  });
}

// Calls move(i, rank, ...) for element i of each short line, with the line's offsets in three operands of
// `lines`.
template <class Key, class Move>
void for_each_rank(const SortProblem<Key>& problem, const Lines& lines, Move move) {
  const int64_t length = problem.length;
  rank_short_lines(
      problem, lines.nest,
      [=](const Key* ranks, int64_t pitch, int64_t count, LoopNest::Offsets at, LoopNest::Offsets strides) {
        for (int64_t i = 0; i < length; ++i) {
          for (int64_t n = 0; n < count; ++n)
            move(i, static_cast<int64_t>(ranks[i * pitch + n]), at[0] + n * strides[0],
                 at[1] + n * strides[1], at[2] + n * strides[2]);
        }
      });
}

void write_order(Call call, const tops_operand& indices) {
  with_sort_key(call, [&]<class Key>(Key) {
    const SortProblem<Key> problem(call, indices);
    if (selects_top_k(problem.length, problem.k)) return select_top_k(problem);
    if (problem.length > kMaxShortLine) return sort_long_lines(problem, &LineSorter<Key>::write_indices);
    for_each_rank(
        problem, problem.lines,
        [to = reinterpret_cast<int64_t*>(address_of(indices)), step = problem.lines.steps[1], k = problem.k](
            int64_t i, int64_t rank, int64_t /*in_x*/, int64_t in_out, int64_t /*unused*/) {
          // With no branch, which would be mispredicted.
          int64_t unwanted = 0;
          const std::array targets = {&unwanted, to + in_out + std::min(rank, k - 1) * step};
          *targets[rank < k ? 1 : 0] = i;
        });
  });
}

void argsort(Call call) { write_order(call, *call.output()); }

void topk(Call call) {
  write_order(call, *call.output(1));
  take_top_values(call);
}

void sort(Call call) {
  with_sort_key(call, [&]<class Key>(Key) {
    const SortProblem<Key> problem(call, *call.output());
    if (problem.length > kMaxShortLine || problem.x.dtype == TOPS_BOOL)
      return sort_long_lines(problem, &LineSorter<Key>::write_values);
    with_size_of(problem.x.dtype, [&]<class T>(T) {
      for_each_rank(problem, problem.lines,
                    [from = reinterpret_cast<const T*>(address_of(problem.x)),
                     to = reinterpret_cast<T*>(address_of(problem.out)), steps = problem.lines.steps](
                        int64_t i, int64_t rank, int64_t in_x, int64_t in_out, int64_t /*unused*/) {
                      to[in_out + rank * steps[1]] = from[in_x + i * steps[0]];
                    });
    });
  });
}

// Each element's gradient is the output's at its rank.
void sort_backward(Call call) {
  const tops_operand& to = *call.input_grad(0);
  const tops_operand& given = *call.output_grad();
  const tops_operand& g = given.dtype == to.dtype ? given : row_major_as(call, given, to.dtype);
  with_sort_key(call, [&]<class Key>(Key) {
    const SortProblem<Key> problem(call, to);
    if (problem.length > kMaxShortLine) {
      const tops_operand* order = call.temporary(TOPS_INT64, shape_of(to));
      write_order(call, *order);
      return call.run("scatter", {&to, order, &g}, &to, {call.attr("axis")});
    }
    const Lines lines(shape_of(to), axis_of(call), {&problem.x, &to, &g});
    with_size_of(to.dtype, [&]<class T>(T) {
      for_each_rank(
          problem, lines,
          [from = reinterpret_cast<const T*>(address_of(g)), out = reinterpret_cast<T*>(address_of(to)),
           steps = lines.steps](int64_t i, int64_t rank, int64_t /*in_x*/, int64_t in_out, int64_t in_g) {
            out[in_out + i * steps[1]] = from[in_g + rank * steps[2]];
          });
    });
  });
}

}  // namespace

void add_sort(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<sort, sort_backward>("sort"), kernel<argsort>("argsort"),
                                          kernel<topk>("topk")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu

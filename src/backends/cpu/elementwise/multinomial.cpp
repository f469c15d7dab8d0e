// multinomial. One pass checks the weights, and a second turns them into running totals of tickets, or into
// ranks in a race (formula/sampling.h).
#include <numeric>

#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/elementwise/random_stream.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "ops/elementwise/geometry/sampling.h"

namespace tops::cpu {
namespace {

using V = Vec<double>;
constexpr int64_t kTile = RandomStream::kTile;
using Tile = std::array<double, kTile>;

// Reads row-major weights in order, as float64. Short rows share a conversion.
class WeightReader {
 public:
  explicit WeightReader(const tops_operand& weights)
      : weights_(weights), all_{0, contiguous_count(weights)} {}

  // Calls visit(a function that gives the vector at an offset in the range, the range) for ranges that cover
  // the elements. Lanes past a range's end are 0.
  template <class Visit> void for_each_tile(Range elements, Visit visit) {
    for (int64_t first = elements.first; first < elements.end(); first += kTile) {
      const Range range = elements.part(first, kTile);
      if (range.end() > held_.end()) {
        held_ = all_.part(first, kTile);
        convert(tile_.data(), TOPS_FLOAT64, address_of(weights_) + first * dtype_size(weights_.dtype),
                weights_.dtype, held_.count);
        store(&tile_[held_.count], V(0));
      }
      const double* from = &tile_[first - held_.first];
      visit([=](int64_t i) { return select(lane_numbers<double>() < range.count - i, load(from + i), V(0)); },
            range);
    }
  }

 private:
  const tops_operand& weights_;
  Range all_;
  Range held_;
  alignas(kCacheLine) std::array<double, kTile + V::kLanes> tile_;
};

class Sampler {
 public:
  explicit Sampler(Call call)
      : call_(call),
        problem_(call),
        stream_(call, 1),
        rows_(problem_.rows()),
        weights_(row_major_as(call, problem_.weights, problem_.weights.dtype)),
        greatest_(call.scratch<double>(rows_)),
        table_(*call.temporary(TOPS_INT64, shape_of(weights_))) {}

  void write(const tops_operand& out) const {
    check_weights();
    if (problem_.is_race) {
      write_ranks();
      problem_.write_winners(call_, table_, out);
      return;
    }
    write_totals();
    const tops_operand& flat = contiguous_count(out) >= 0 ? out : *call_.temporary(TOPS_INT64, shape_of(out));
    draw_tickets(reinterpret_cast<int64_t*>(address_of(flat)));
    if (&flat != &out) copy(call_, out, flat);
  }

 private:
  int64_t* table() const { return reinterpret_cast<int64_t*>(address_of(table_)); }
  int64_t bytes() const { return bytes_of(rows_ * problem_.classes, 16); }

  Range row_at(int64_t row) const { return {row * problem_.classes, problem_.classes}; }

  // Also finds each row's greatest. That is NaN for a row with a bad weight, and 0 for one with too few.
  void check_weights() const {
    const auto needed = static_cast<double>(problem_.is_race ? problem_.samples : 1);
    parallel_ranges(call_, rows_, bytes(), [&](int64_t begin, int64_t end, int) {
      WeightReader reader(weights_);
      for (int64_t row = begin; row < end; ++row) {
        V greatest = 0;
        V positive = 0;
        Mask<double> is_good = V(0) == 0;
        reader.for_each_tile(row_at(row), [&](auto weights, Range range) {
          for (int64_t i = 0; i < range.count; i += V::kLanes) {
            const V weight = weights(i);
            is_good = is_good && weight >= 0 && weight < V::highest();
            greatest = max_unordered(greatest, weight);
            positive = positive + select(weight > 0, V(1), V(0));
          }
        });
        const auto counts = std::bit_cast<std::array<double, V::kLanes>>(positive);
        greatest_[row] = !all(is_good) ? std::numeric_limits<double>::quiet_NaN()
                         : std::reduce(counts.begin(), counts.end()) < needed
                             ? 0
                             : std::ranges::max(std::bit_cast<std::array<double, V::kLanes>>(greatest));
      }
    });
    for (int64_t row = 0; row < rows_ && !call_.is_preparing(); ++row) {
      if (std::isnan(greatest_[row]))
        fail(TOPS_ERROR_ARGUMENT, "row ", row, " of weights has one that is negative or not finite");
      if (greatest_[row] > 0) continue;
      fail(TOPS_ERROR_ARGUMENT, "row ", row, " of weights has ",
           problem_.is_race ? concat("fewer than ", problem_.samples, " above 0, and replacement is not set")
                            : "none above 0");
    }
  }

  void write_ranks() const {
    const Split tiles = {rows_ * problem_.classes, kTile};
    parallel_ranges(call_, tiles.count(), 4 * bytes(), [&](int64_t begin, int64_t end, int) {
      WeightReader reader(weights_);
      alignas(kCacheLine) Tile tile;
      reader.for_each_tile(
          {begin * kTile, tiles[end - 1].end() - begin * kTile}, [&](auto weights, Range range) {
            const int64_t length = round_up(range.count, V::kLanes);
            std::array<uint64_t, kTile> bits;
            alignas(kCacheLine) Tile uniform;
            stream_.draw_half({range.first, length}, 0, bits.data());
            std::transform(bits.begin(), bits.begin() + length, uniform.begin(),
                           [](uint64_t x) { return formula::Race::uniform(x); });
            for (int64_t i = 0; i < length; i += V::kLanes)
              store(&tile[i], formula::Race::rank(weights(i), load(&uniform[i])));
            convert(table() + range.first, TOPS_INT64, tile.data(), TOPS_FLOAT64, range.count);
          });
    });
  }

  void write_totals() const {
    const V bits = problem_.ticket_bits();
    parallel_ranges(call_, rows_, bytes(), [&](int64_t begin, int64_t end, int) {
      WeightReader reader(weights_);
      alignas(kCacheLine) Tile tile;
      for (int64_t row = begin; row < end; ++row) {
        int64_t total = 0;
        reader.for_each_tile(row_at(row), [&](auto weights, Range range) {
          const V greatest = greatest_[row];
          for (int64_t i = 0; i < range.count; i += V::kLanes)
            store(&tile[i], formula::tickets(weights(i), greatest, bits));
          int64_t* totals = table() + range.first;
          int64_t sum = total;
          for (int64_t i = 0; i < range.count; ++i) totals[i] = sum += static_cast<int64_t>(tile[i]);
          total = sum;
        });
      }
    });
  }

  void draw_tickets(int64_t* out) const {
    const Split tiles = {rows_ * problem_.samples, kTile};
    const int64_t classes = problem_.classes;
    parallel_ranges(call_, tiles.count(), bytes_of(tiles.extent, 128), [&](int64_t begin, int64_t end, int) {
      std::array<std::array<uint64_t, kTile>, 2> halves;
      for (int64_t n = begin; n < end; ++n) {
        const Range tile = tiles[n];
        for (const uint32_t half : {0, 1}) stream_.draw_half(tile, half, halves[half].data());
        for (int64_t i = 0, row = tile.first / problem_.samples; i < tile.count; ++row) {
          const int64_t* totals = table() + row * classes;
          const int64_t stop = std::min(tile.count, (row + 1) * problem_.samples - tile.first);
          for (const uint64_t last = totals[classes - 1] - 1; i < stop; ++i) {
            const uint64_t ticket = formula::integer_up_to(last, {halves[0][i], halves[1][i]});
            out[tile.first + i] = formula::holder_of(static_cast<int64_t>(ticket), totals, classes);
          }
        }
      }
    });
  }

  Call call_;
  Multinomial problem_;
  RandomStream stream_;
  int64_t rows_;
  const tops_operand& weights_;
  double* greatest_;  // of each row
  const tops_operand& table_;
};

void multinomial(Call call) { Sampler(call).write(*call.output()); }

}  // namespace

void add_multinomial(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<multinomial>("multinomial")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu

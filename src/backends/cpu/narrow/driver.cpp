#include "backends/cpu/narrow/driver.h"

#include "backends/cpu/narrow/encoder.h"
#include "backends/cpu/narrow/tasks.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::narrow {
namespace {

// A band of encoded rows and a block's panels share the second-level cache. A block's sums fit the first.
constexpr int64_t kBandBytes = 128 << 10;
constexpr int64_t kBlockPanelBytes = 96 << 10;
constexpr int64_t kMaxBandRows = 96;
constexpr int64_t kBlockRows = 24;
constexpr int64_t kMaxBlockRows = 32;  // one tile of AMX

// A band of one strip prefetches just ahead of its reads. With still fewer rows, the hardware does better
// alone.
constexpr int64_t kNearPrefetch = 2048;
constexpr int64_t kRowsThatOutrunMemory = 2;

// The largest multiple of `unit` within `limit`, but at least one unit.
int64_t whole_units(int64_t limit, int64_t unit) { return std::max<int64_t>(limit / unit, 1) * unit; }

struct Sizes {
  Sizes(const Config& config, int64_t depth)
      : row_stride(round_up(config.row_bytes(depth), kCacheLine) | kCacheLine),
        block_rows(whole_units(kBlockRows, config.tile_rows)),
        band_rows(whole_units(std::min(kBandBytes / row_stride, kMaxBandRows), block_rows)),
        block_columns(whole_units(std::min(kBlockPanelBytes / config.column_bytes(depth), kMaxBlockColumns),
                                  2 * config.panel_columns)),
        block_panels(block_columns / config.panel_columns) {}

  int64_t row_stride;  // an odd number of lines, so that a strip's rows do not share a set of the cache
  int64_t block_rows;
  int64_t band_rows;
  int64_t block_columns;  // whole pairs of panels, since a micro-kernel may take two at once
  int64_t block_panels;
};

class Worker {
 public:
  // It takes one temporary, since each costs a small product some time.
  Worker(const gemm::Rows& x, const Config& config, const Sizes& sizes, Scratch& scratch)
      : x_(&x),
        config_(&config),
        sizes_(sizes),
        sums_(reinterpret_cast<int32_t*>(
            scratch.take<std::byte>(sum_bytes() + band_bytes() + Encoder::buffer_bytes(config, x.width())))),
        rows_(reinterpret_cast<std::byte*>(sums_) + sum_bytes()),
        encoder_(config, Encoder::Side::Row, x.width(), rows_ + band_bytes()) {}

  // A band against at most Sizes::block_panels panels of the factor with that index.
  void multiply(Range band, const PackedFactor& factor, int64_t index, Range panels,
                FunctionRef<void(const Block&)> write) {
    const int64_t width = panels.count * config_->panel_columns;
    const Range columns = Range{0, factor.column_count()}.part(panels.first * config_->panel_columns, width);
    prefetch(factor.scales(columns.first), width * 4, 0);
    set_band(band);
    for (int64_t first = band_.first; first < band_.end(); first += sizes_.block_rows) {
      const Block block = {index, band_.part(first, sizes_.block_rows), columns, sums_, width};
      sum(factor, block, panels.count);
      if (config_->scheme != Scheme::Bfloat16) finish_integers(factor, block);
      if (has_irregular(factor.scales(columns.first), columns.count) ||
          has_irregular(&scales_[first - band_.first], block.rows.count))
        recompute_irregular(factor, block);
      write(block);
    }
  }

 private:
  int64_t sum_bytes() const { return sizes_.block_rows * sizes_.block_columns * int64_t{sizeof(int32_t)}; }
  int64_t band_bytes() const {
    return (std::min(sizes_.band_rows, x_->count()) + config_->tile_rows) * sizes_.row_stride;
  }

  void set_band(Range band) {
    if (band == band_) return;
    band_ = band;
    for (int64_t n = 0; n < band.count; ++n)
      scales_[n] = encoder_.encode(*x_, band.first + n, rows_ + n * sizes_.row_stride);
  }

  // With no early exit, this vectorises.
  static bool has_irregular(const float* scales, int64_t count) {
    int32_t found = 0;
    for (int64_t n = 0; n < count; ++n) found |= scales[n] == kIrregular ? 1 : 0;
    return found != 0;
  }

  // Strips are of about equal height, since a very short one is slow.
  void sum(const PackedFactor& factor, const Block& block, int64_t panels) const {
    const int64_t words = config_->column_bytes(x_->width()) / 4;
    const int64_t word_bytes = 4 * config_->panel_columns;
    for (int64_t row = 0; row < block.rows.count;) {
      const int64_t left = block.rows.count - row;
      const int64_t height = ceil_div(left, ceil_div(left, config_->tile_rows));
      const int64_t first = block.rows.first - band_.first + row;
      Strip strip = {rows_ + first * sizes_.row_stride,
                     sizes_.row_stride,
                     height,
                     factor.panels(block.columns.first),
                     panels,
                     words,
                     reinterpret_cast<std::byte*>(sums_ + row * block.stride),
                     block.stride * 4,
                     0,
                     0};
      if (height < band_.count) {
        // Each strip fetches its share of the next block's panels, so that memory is busy all the time.
        strip.ahead = panels * words * (word_bytes + word_bytes * first / band_.count);
        strip.ahead_step = ceil_div(word_bytes * height, band_.count);
      } else if (height > kRowsThatOutrunMemory) {
        strip.ahead = kNearPrefetch;
        strip.ahead_step = word_bytes;
      }
      config_->multiply(strip);
      row += height;
    }
  }

  // Takes out what the offsets of 128 have added to the sums, and for Scheme::Int8 scales them to floats.
  void finish_integers(const PackedFactor& factor, const Block& block) const {
    const uint32_t offset = (x_->dtype() == TOPS_UINT8 ? kByteOffset : 0) -
                            (config_->rows == Encoding::Unsigned ? kByteOffset : 0);
    const int32_t* __restrict column_sums = factor.sums(block.columns.first);
    const float* __restrict column_scales = factor.scales(block.columns.first);
    const int64_t count = block.stride;
    for (int64_t row = 0; row < block.rows.count; ++row) {
      int32_t* __restrict sums = sums_ + row * count;
      if (offset != 0) {
        for (int64_t n = 0; n < count; ++n) sums[n] = static_cast<int32_t>(sums[n] + offset * column_sums[n]);
      }
      if (config_->scheme == Scheme::Exact) continue;
      const float scale = scales_[block.rows.first - band_.first + row];
      for (int64_t n = 0; n < count; ++n)
        sums[n] = std::bit_cast<int32_t>(static_cast<float>(sums[n]) * column_scales[n] * scale);
    }
  }

  // From the plain elements, in float64, which holds every product exactly. This is slow.
  [[gnu::cold]] void recompute_irregular(const PackedFactor& factor, const Block& block) const {
    constexpr int64_t kPiece = PackedFactor::kMaxRead;
    const Split pieces = {x_->width(), kPiece};
    const float* scales = &scales_[block.rows.first - band_.first];
    std::array<float, kPiece> a;
    std::array<float, kPiece> b;
    for (int64_t n = 0; n < block.columns.count; ++n) {
      const int64_t column = block.columns.first + n;
      const auto is_wanted = [&](int64_t row) {
        return scales[row] == kIrregular || *factor.scales(column) == kIrregular;
      };
      if (*factor.scales(column) != kIrregular && !has_irregular(scales, block.rows.count)) continue;
      std::array<double, kMaxBlockRows> totals = {};
      for (int64_t piece = 0; piece < pieces.count(); ++piece) {
        const Range elements = pieces[piece];
        factor.read(column, elements, b.data());
        for (int64_t row = 0; row < block.rows.count; ++row) {
          if (!is_wanted(row)) continue;
          x_->read({block.rows.first + row, 1}, elements, TOPS_FLOAT32, a.data(), 0);
          for (int64_t k = 0; k < elements.count; ++k) totals[row] += double{a[k]} * b[k];
        }
      }
      for (int64_t row = 0; row < block.rows.count; ++row) {
        if (is_wanted(row))
          sums_[row * block.stride + n] = std::bit_cast<int32_t>(static_cast<float>(totals[row]));
      }
    }
  }

  const gemm::Rows* x_;
  const Config* config_;
  Sizes sizes_;
  int32_t* sums_;  // or floats
  std::byte* rows_;
  Encoder encoder_;
  std::array<float, kMaxBandRows> scales_ = {};
  Range band_;
};

}  // namespace

void multiply(Call call, const gemm::Rows& x, std::span<PackedFactor* const> factors,
              FunctionRef<void(const Block&)> write) {
  const Config& config = factors.front()->config();
  const Sizes sizes(config, x.width());
  int64_t panels = 0;
  for (const PackedFactor* factor : factors) panels += factor->panel_count();
  // Fetching the panels takes about as long as multiplying two rows by them.
  const double terms = static_cast<double>(x.count() + 2) *
                       static_cast<double>(panels * config.panel_columns) * static_cast<double>(x.width());
  StealingLoop loop(call, useful_threads(call, terms),
                    [&](Scratch& scratch) { return Worker(x, config, sizes, scratch); });
  const Tasks tasks = Tasks::cut(x.count(), panels,
                                 {sizes.band_rows, sizes.block_panels, config.panel_columns, 1}, loop.size());
  loop.run(tasks.count(), [&](Worker& worker, int64_t task) {
    tasks.for_each_factor(task, factors, [&](int64_t index, Range band, Range some) {
      worker.multiply(band, *factors[index], index, some, write);
    });
  });
}

}  // namespace tops::cpu::narrow

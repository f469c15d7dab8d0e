#include "backends/cpu/quantised/driver.h"

#include "backends/cpu/narrow/tasks.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu::quantised {
namespace {

// A chunk of a panel fits the first-level cache, even when it is expanded.
constexpr int64_t kChunkRuns = 24;
constexpr int64_t kMaxPackedRunBytes = 34 * kPanelColumns;
constexpr int64_t kChunkGroups = 64;  // of a plain format
// A band of rounded rows fits the second, unless it would then be too low to repay expanding the panels.
constexpr int64_t kBandBytes = 384 << 10;
constexpr int64_t kMinBandRows = 32;
constexpr int64_t kMaxBandRows = 128;
constexpr int64_t kMinRowsToExpand = 9;

struct Sizes {
  explicit Sizes(const gemm::Rows& x)
      : runs(ceil_div(x.width(), kRunElements)),
        band_rows(std::clamp(kBandBytes / (runs * int64_t{sizeof(Run)}) / kTallRows * kTallRows, kMinBandRows,
                             kMaxBandRows)),
        padded_rows(x.count() == 1 ? 1 : std::min(round_up(x.count(), kTallRows), band_rows)) {}

  int64_t runs;  // in a row
  int64_t band_rows;
  int64_t padded_rows;  // of the highest band
};

// Calls visit(rows, height) for each strip of a band, where `height` is that of its micro-kernel.
template <class Visit> void for_each_strip(int64_t rows, Visit visit) {
  for (int64_t first = 0; first < rows;) {
    const int64_t left = rows - first;
    const int64_t height = rows >= kMinRowsToExpand && left > kTallRows / 2 ? kTallRows
                           : left > 1                                       ? kLowRows
                                                                            : 1;
    visit(Range{first, std::min(left, height)}, height);
    first += height;
  }
}

// One strip reads a constant's panel only once, so its chunks need not fit the cache.
int64_t chunk_runs(const Factor& factor, Range band) {
  if (factor.blocks.panels == nullptr || band.count > kLowRows) return kChunkRuns;
  return (kChunkGroups - 1) * factor.group_runs;
}

class Worker {
 public:
  Worker(const gemm::Rows& x, const Sizes& sizes, bool is_paired, Scratch& scratch)
      : x_(&x), runs_(sizes.runs), is_paired_(is_paired) {
    // It takes one temporary, since each costs a small product some time.
    const int64_t sum_bytes = sizes.padded_rows * kBlockColumns * int64_t{sizeof(float)};
    std::byte* memory = scratch.take<std::byte>(int64_t{sizeof(Buffers)} + sum_bytes +
                                                sizes.padded_rows * runs_ * int64_t{sizeof(Run)});
    buffers_ = reinterpret_cast<Buffers*>(memory);
    sums_ = reinterpret_cast<float*>(memory + sizeof(Buffers));
    strips_ = reinterpret_cast<Run*>(memory + sizeof(Buffers) + sum_bytes);
  }

  void multiply(const Factor& factor, Range band, Range panels) {
    const int64_t block_runs = factor.config->block_runs;
    const int64_t blocks = runs_ / block_runs;
    const Split chunks = Split::into(ceil_div(runs_, chunk_runs(factor, band)), blocks);
    if (band != band_) {
      // Memory gets to work while x is rounded.
      prefetch<3>(source_of(factor, panels.first, 0), kStreamDistance, 0);
      round_band(band);
    }
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      for (int64_t chunk = 0; chunk < chunks.count(); ++chunk)
        add_chunk(factor, panel, chunks[chunk], sums_ + (panel - panels.first) * kPanelColumns);
    }
    const Range columns = Range{0, factor.blocks.plain.count()}.part(panels.first * kPanelColumns,
                                                                     panels.count * kPanelColumns);
    factor.epilogue->write(band, columns, {sums_, kBlockColumns});
  }

 private:
  using Groups = std::array<float, kChunkGroups * kPanelColumns>;

  struct alignas(kCacheLine) Buffers {
    std::array<std::byte, kChunkRuns * kMaxPackedRunBytes> packed;
    // Before a chunk is expanded, this is the buffer for packing it. Before that, it holds floats of x.
    std::array<std::byte, kChunkRuns * kExpandedRunBytes> expanded;
    Groups scales;
    Groups zero_points;
  };

  void round_band(Range band) {
    band_ = band;
    for_each_strip(band.count, [&](Range rows, int64_t height) {
      Run* strip = strips_ + rows.first * runs_;
      if (rows.count < height) std::fill_n(strip, height * runs_, Run{});
      for (int64_t n = 0; n < rows.count; ++n) round_row(strip + n, height, band.first + rows.first + n);
    });
  }

  void round_row(Run* to, int64_t stride, int64_t row) const {
    if (x_->is_plain(TOPS_FLOAT32) && x_->width() == runs_ * kRunElements)
      return round_runs(to, stride, reinterpret_cast<const float*>(x_->row(row)), runs_, is_paired_);
    auto* floats = reinterpret_cast<float*>(buffers_->expanded.data());
    for (int64_t first = 0; first < runs_; first += kChunkRuns) {
      const Range elements = Range{0, x_->width()}.part(first * kRunElements, kChunkRuns * kRunElements);
      const int64_t count = ceil_div(elements.count, kRunElements);
      x_->read({row, 1}, elements, TOPS_FLOAT32, floats, 0);
      std::fill(floats + elements.count, floats + count * kRunElements, 0.0F);
      round_runs(to + first * stride, stride, floats, count, is_paired_);
    }
  }

  // Where a panel's block is, or would be if the plain rows were panels. Null if those are scattered.
  const std::byte* source_of(const Factor& factor, int64_t panel, int64_t block) const {
    const int64_t block_bytes = factor.config->layout.bytes * kPanelColumns;
    if (factor.blocks.panels != nullptr)
      return factor.blocks.panels + (panel * (runs_ / factor.config->block_runs) + block) * block_bytes;
    if (!factor.blocks.plain.is_plain(factor.blocks.plain.dtype())) return nullptr;
    return factor.blocks.plain.row(panel * kPanelColumns);
  }

  void add_chunk(const Factor& factor, int64_t panel, Range blocks, float* sums) const {
    const Config& config = *factor.config;
    const Range runs = {blocks.first * config.block_runs, blocks.count * config.block_runs};
    const int64_t run_bytes = config.layout.bytes * kPanelColumns / config.block_runs;
    Chunk chunk = {source_of(factor, panel, blocks.first), runs.count, nullptr, nullptr, 0, 0};
    const bool expands = band_.count >= kMinRowsToExpand;
    auto ahead = reinterpret_cast<uintptr_t>(chunk.blocks);
    int64_t left = run_bytes;  // for the strips to prefetch, for each run
    if (factor.blocks.panels == nullptr) {
      // The next panel is fetched from start to end, at an even pace. With few rows, packing takes three
      // quarters of the time, or half for the large blocks, which are slower to decode.
      ahead += (runs_ + runs.first) * run_bytes;
      const int64_t quarters = config.block_runs > 1 ? 2 : 3;
      const int64_t steps = kVectors * ceil_div(config.layout.words(), 4);  // in a block
      const int64_t step = expands ? 0 : config.layout.bytes * kPanelColumns * quarters / 4 / steps;
      pack_panel(buffers_->packed.data(), factor.blocks.plain, config.layout, panel, blocks,
                 buffers_->expanded.data(), {ahead, step});
      chunk.blocks = buffers_->packed.data();
      ahead += step * steps * blocks.count;
      left -= step * steps / config.block_runs;
    } else {
      // A block's first run may need its last bytes.
      ahead += band_.count > kLowRows ? runs.count * run_bytes
                                      : kPrefetchDistance + (config.block_runs - 1) * run_bytes;
    }
    if (factor.scales != nullptr) add_groups(factor, panel, runs, chunk);
    Chunk expanded = chunk;
    if (expands) {
      config.expand(chunk, buffers_->expanded.data());
      expanded.blocks = buffers_->expanded.data();
    }
    // Each strip fetches its share, so that memory is busy all the time.
    const int64_t step = ceil_div(left, ceil_div(band_.count, expands ? kTallRows : kLowRows));
    for_each_strip(band_.count, [&](Range rows, int64_t height) {
      const Tile tile = {strips_ + rows.first * runs_ + runs.first * height,
                         sums + rows.first * kBlockColumns,
                         runs.first > 0,
                         {ahead, step}};
      ahead += step * runs.count;
      if (expands && height == kTallRows) return config.tall(expanded, tile);
      (height == 1 ? config.one_row : config.low)(chunk, tile);
    });
  }

  // Some groups of a panel as floats, which are in `buffer` unless the form has them so.
  static const float* read_groups(const Packed& from, int64_t panel, Range groups, float* buffer) {
    const gemm::Rows& plain = from.plain;
    const int64_t count = groups.count * kPanelColumns;
    const int64_t size = dtype_size(plain.dtype());
    if (from.panels != nullptr) {
      const std::byte* first = from.panels + (panel * plain.width() + groups.first) * kPanelColumns * size;
      if (plain.dtype() == TOPS_FLOAT32) return reinterpret_cast<const float*>(first);
      prefetch<3>(first, count * size, count * size);
      convert(buffer, TOPS_FLOAT32, first, plain.dtype(), count);
      return buffer;
    }
    const Range rows = Split{plain.count(), kPanelColumns}[panel];
    if (rows.count < kPanelColumns) std::fill_n(buffer, count, 0.0F);
    plain.read(rows, groups, row_major(buffer, TOPS_FLOAT32, kPanelColumns).transposed());
    return buffer;
  }

  // Gives a chunk of a plain format its scales and zero points.
  void add_groups(const Factor& factor, int64_t panel, Range runs, Chunk& chunk) const {
    static constexpr Groups kZeros = {};
    const int64_t first = runs.first / factor.group_runs;
    const Range groups = {first, (runs.end() - 1) / factor.group_runs + 1 - first};
    chunk.scales = read_groups(*factor.scales, panel, groups, buffers_->scales.data());
    chunk.zero_points = factor.zero_points == nullptr
                            ? kZeros.data()
                            : read_groups(*factor.zero_points, panel, groups, buffers_->zero_points.data());
    chunk.group_runs = factor.group_runs;
    chunk.runs_before = runs.first % factor.group_runs;
  }

  const gemm::Rows* x_;
  int64_t runs_;
  bool is_paired_;
  Buffers* buffers_;
  float* sums_;
  Run* strips_;
  Range band_;
};

}  // namespace

void multiply(Call call, const gemm::Rows& x, std::span<const Factor* const> factors) {
  const Sizes sizes(x);
  const bool is_paired = block_size(factors.front()->format).elements == 2;
  int64_t panels = 0;
  for (const Factor* factor : factors) panels += factor->panel_count();
  // A multiply-add takes a quarter of a float's time, and fetching a weight about as long as a whole one.
  const double terms = (static_cast<double>(x.count()) / 4 + 2) *
                       static_cast<double>(panels * kPanelColumns) * static_cast<double>(x.width());
  StealingLoop loop(call, useful_threads(call, terms),
                    [&](Scratch& scratch) { return Worker(x, sizes, is_paired, scratch); });
  const auto tasks = narrow::Tasks::cut(
      x.count(), panels, {sizes.band_rows, kBlockColumns / kPanelColumns, kPanelColumns, kTallRows},
      loop.size());
  loop.run(tasks.count(), [&](Worker& worker, int64_t task) {
    tasks.for_each_factor(task, factors, [&](int64_t index, Range band, Range some) {
      worker.multiply(*factors[index], band, some);
    });
  });
}

}  // namespace tops::cpu::quantised

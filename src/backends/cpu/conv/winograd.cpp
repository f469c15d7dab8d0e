// A task takes a block of tiles through one panel of output channels. For each chain of input channels it
// transforms the filters, and runs a small GEMM at each of the 36 pairs of points. Then it transforms the
// sums into pixels for the epilogue. A worker keeps a block's transformed input for its next task.
//
// Transformed filters are four times as large as plain ones. To read them from memory would take longer than
// to make them again in the cache, which costs about as much as three more tiles in the block. So the derived
// form is only the filters in panels. It loses nothing, and replaces the plain elements.
#include "backends/cpu/conv/winograd.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/winograd_transforms.h"
#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/parallel/tasks.h"

namespace tops::cpu::conv {
namespace winograd {
namespace {

using enum ConvProduct::Role;
using gemm::kTileRows;
using gemm::Prefetch;

constexpr int64_t kLanes = V::kLanes;
constexpr int64_t kLine = kCacheLine / sizeof(float);
constexpr int64_t kPanel = gemm::kPanelColumns<float>;
constexpr int64_t kPairs = int64_t{kPoints} * kPoints;
constexpr int64_t kAllTaps = int64_t{kTaps} * kTaps;
constexpr int64_t kChain = 64;    // channels that are summed from first to last
constexpr int64_t kMinTiles = 4;  // fewer take as long, since each FMA waits for the one before
constexpr int64_t kMaxTiles = 64;
constexpr int64_t kMaxStrips = (kMaxTiles + kTileRows - 1) / kTileRows;

// Every pitch between pairs of points has a spare cache line, or they would all fall in the same cache sets.
constexpr int64_t kFilterPitch = kChain * kPanel + kLine;

// ---- Filters. A panel has a row for each channel and tap, and is filled up with zeros to kPanel columns.

gemm::Rows filter_rows(const tops_operand& weight) { return {weight, AxisSet{1}}; }

void pack(const gemm::Rows& filters, Range rows, int64_t panel, float* to) {
  const Range columns = Split{filters.width(), kPanel}[panel];
  if (columns.count < kPanel) std::fill_n(to, rows.count * kPanel, 0.0F);
  filters.read(rows, columns, TOPS_FLOAT32, to, kPanel);
}

void unpack(const tops_operand* form, const int64_t* /*parameters*/, const tops_operand* weight) {
  const gemm::Rows filters = filter_rows(*weight);
  const Split panels = {filters.width(), kPanel};
  const auto* from = reinterpret_cast<const float*>(address_of(*form));
  for (int64_t panel = 0; panel < panels.count(); ++panel, from += filters.count() * kPanel)
    filters.write({0, filters.count()}, panels[panel], TOPS_FLOAT32, from, kPanel);
}

// All the panels, or null if the tasks must pack what they need from the plain elements.
const float* packed_filters(Call call, const tops_operand& weight, const gemm::Rows& filters) {
  const int64_t panels = ceil_div(filters.width(), kPanel);
  const int64_t bytes = element_count({panels, filters.count(), kPanel, sizeof(float)});
  const auto make = [&](const tops_operand& form) {
    auto* to = reinterpret_cast<float*>(address_of(form));
    parallel_ranges(call, panels, bytes_of(bytes, 4), [&](int64_t begin, int64_t end, int32_t /*worker*/) {
      for (int64_t panel = begin; panel < end; ++panel)
        pack(filters, {0, filters.count()}, panel, to + panel * filters.count() * kPanel);
    });
  };
  const std::array<int64_t, 1> parameters = {kPanel};
  if (const tops_operand* form =
          derived_form(call, weight, {TOPS_BUILT_IN "cpu.winograd", parameters, bytes, unpack}, make))
    return reinterpret_cast<const float*>(address_of(*form));
  need_elements(call, weight);
  return nullptr;
}

// ---- The inner loops

// Both of the next two prefetch the filters of the next chain, a row of a panel at a time.
constexpr int kPanelLines = kPanel / kLine;
constexpr int kPrefetchesPerChannel = 4;
constexpr int kTermsPerPrefetch = 4;

// From some rows of a panel to [pair][channel][column].
[[gnu::noinline, gnu::flatten]] void transform_filters(const float* from, int64_t channels, int64_t columns,
                                                       float* to, Prefetch ahead) {
  for (int64_t channel = 0; channel < channels; ++channel, from += kAllTaps * kPanel, to += kPanel) {
    TOPS_UNROLL for (int n = 0; n < kPrefetchesPerChannel; ++n) ahead.next<kPanelLines>();
    TOPS_ROLLED for (int64_t column = 0; column < columns; column += kLanes) {
      // The taps are loaded again for each point, since there are too few registers to keep them.
      TOPS_UNROLL for (int i = 0; i < kPoints; ++i) {
        const auto down = [&](int64_t s) {
          const auto tap = [&](int64_t r) { return load(from + (r * kTaps + s) * kPanel + column); };
          return transform_filter(gather_vectors<kTaps>(tap))[i];
        };
        store_vectors(to + kFilterPitch * kPoints * i + column, kFilterPitch,
                      transform_filter(gather_vectors<kTaps>(down)));
      }
    }
  }
}

// One chain of a strip of tiles, at one pair of points.
template <class T, int Rows, int Width> struct MicroKernel {
  [[gnu::flatten]] static void run(const T* x, const T* filters, int64_t terms, T* to, Prefetch ahead,
                                   bool accumulates) {
    gemm::RegisterTile<T, Rows, Width> sums;
    const auto add = [&](int64_t n) {
      sums.add(filters + n * kPanel, [&](int r, int /*v*/) { return V(x[r * kChain + n]); });
    };
    // The strips lie one after the other, and a block of them may be larger than the second-level cache.
    Prefetch next_strip = {reinterpret_cast<uintptr_t>(x + kTileRows * kChain),
                           int64_t{sizeof(T)} * Rows * kTermsPerPrefetch};
    const T* end = x + terms;
    TOPS_ROLLED for (const T* last = x + terms / kTermsPerPrefetch * kTermsPerPrefetch; x != last;
                     x += kTermsPerPrefetch, filters += kTermsPerPrefetch * kPanel) {
      ahead.next<kPanelLines>();
      next_strip.next<(Rows * kTermsPerPrefetch + kLine - 1) / kLine>();
      TOPS_UNROLL for (int n = 0; n < kTermsPerPrefetch; ++n) add(n);
    }
    TOPS_ROLLED for (; x != end; ++x, filters += kPanel) add(0);
    sums.write(to, kPanel, accumulates);
  }
};

using Sources = std::array<const float*, kPoints>;

TOPS_INLINE void transform_inputs(const Sources& from, int64_t channels, float* to, int64_t stride) {
  TOPS_ROLLED for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const auto pixel = [&](int n) { return load(from[n] + channel); };
    store_vectors(to + channel, stride, transform_input(gather_vectors<kPoints>(pixel)));
  }
}

TOPS_INLINE void transform_outputs(const float* from, int64_t from_stride, int64_t columns, float* to,
                                   int64_t to_stride) {
  TOPS_ROLLED for (int64_t column = 0; column < columns; column += kLanes) {
    const auto sum = [&](int n) { return load(from + n * from_stride + column); };
    store_vectors(to + column, to_stride, transform_output(gather_vectors<kPoints>(sum)));
  }
}

// ---- Tasks

// The tiles of all the samples, numbered in row-major order.
struct Tiling {
  explicit Tiling(const tops_operand& out)
      : height(out.shape[2]),
        width(out.shape[3]),
        down(ceil_div(height, kResults)),
        across(ceil_div(width, kResults)),
        count(out.shape[0] * down * across) {}

  // Tiles that are side by side.
  struct Run {
    int64_t sample;
    int64_t top;  // of its results
    int64_t left;
    Range tiles;  // within the block
  };

  template <class Visit> void for_each_run(Range block, Visit visit) const {
    for (int64_t done = 0; done < block.count;) {
      const int64_t row = (block.first + done) / across;
      const int64_t column = (block.first + done) % across;
      const int64_t tiles = std::min(across - column, block.count - done);
      visit(Run{row / down, row % down * kResults, column * kResults, {done, tiles}});
      done += tiles;
    }
  }

  int64_t height;
  int64_t width;
  int64_t down;
  int64_t across;
  int64_t count;
};

// How the work is cut, which does not affect the bits.
struct Schedule {
  Split blocks;
  Split columns;  // into panels, or parts of them
  int64_t threads;
};

Schedule schedule_for(Call call, int64_t tiles, int64_t channels, int64_t outputs) {
  // Of a block, transformed. It is read in order, so it may come from the third-level cache.
  constexpr int64_t kInputBytes = 2400 << 10;
  const int64_t threads = useful_threads(call, static_cast<double>(tiles) * static_cast<double>(channels) *
                                                   static_cast<double>(outputs) * kPairs);
  const int64_t max_tiles =
      std::clamp<int64_t>(kInputBytes / (kPairs * int64_t{sizeof(float)}) / channels, kTileRows, kMaxTiles);
  // Smaller blocks transform the filters more often, so they are only for threads that would be idle.
  const int64_t wanted = ceil_div(threads == 1 ? 1 : 2 * threads, ceil_div(outputs, kPanel));
  Schedule schedule = {
      Split::into(std::max(ceil_div(tiles, max_tiles), std::min(wanted, tiles / kMinTiles)), tiles),
      {outputs, kPanel},
      threads};
  while (schedule.columns.size > kLanes && schedule.blocks.count() * schedule.columns.count() < threads)
    schedule.columns.size /= 2;
  return schedule;
}

// What all threads share.
struct Job {
  const Windows& windows;
  const tops_operand& x;  // channels-last, and readable in whole vectors
  const gemm::Rows& filters;
  const float* packed;
  const gemm::Epilogue<float>& epilogue;
  Tiling tiling;
  Split chains;
  Schedule schedule;
};

class Worker {
 public:
  Worker(const Job& job, Scratch& scratch)
      : job_(&job),
        input_pitch_(job.schedule.blocks.size * kChain + kLine),
        sums_pitch_(gemm::padded_stride<float>(job.schedule.blocks.size * kPanel)),
        pixels_pitch_(std::min(job.schedule.blocks.size, job.tiling.across) * kResults * kPanel + kLine),
        input_(scratch.take<float>(job.chains.count() * kPairs * input_pitch_)),
        plain_(scratch.take<float>(kChain * kAllTaps * kPanel)),
        filters_(scratch.take<float>(kPairs * kFilterPitch)),
        sums_(scratch.take<float>(kPairs * sums_pitch_)),
        pixels_(scratch.take<float>(kResults * pixels_pitch_)),
        halfway_(scratch.take<float>(kPairs * kChain)) {}

  void run(int64_t task) {
    const Schedule& schedule = job_->schedule;
    const int64_t index = task / schedule.columns.count();
    const Range block = schedule.blocks[index];
    const Range columns = schedule.columns[task % schedule.columns.count()];
    if (std::exchange(block_index_, index) != index) {
      job_->tiling.for_each_run(block, [&](const Tiling::Run& run) {
        for (int64_t chain = 0; chain < job_->chains.count(); ++chain) read(run, chain);
      });
    }
    multiply(block.count, columns);
    job_->tiling.for_each_run(block, [&](const Tiling::Run& run) { write(run, columns); });
  }

  bool is_exact() const { return is_exact_; }

 private:
  // Transforms down each column of pixels, and then along each row. Neighbouring tiles share two columns, so
  // `halfway_` is a ring of the last six.
  [[gnu::noinline, gnu::flatten]] void read(const Tiling::Run& run, int64_t chain) const {
    alignas(kCacheLine) static constexpr std::array<float, kChain> kPadding = {};
    const tops_operand& x = job_->x;
    const Range channels = job_->chains[chain];
    const auto* corner =
        reinterpret_cast<const float*>(address_of(x)) + run.sample * x.strides[0] + channels.first;
    const int64_t top = run.top - job_->windows.before[0];
    const int64_t left = run.left - job_->windows.before[1];
    const int64_t ahead = kResults * x.strides[3] * int64_t{sizeof(float)};
    const auto ring = [&](int64_t column) { return halfway_ + column % kPoints * kPoints * kChain; };
    float* to = input_ + chain * kPairs * input_pitch_ + run.tiles.first * kChain;
    Sources from;
    for (int64_t first = 0, column = 0; first < run.tiles.count * kResults; first += kResults, to += kChain) {
      for (; column < first + kPoints; ++column) {
        const bool is_inside = left + column >= 0 && left + column < x.shape[3];
        TOPS_UNROLL for (int i = 0; i < kPoints; ++i) {
          from[i] = is_inside && top + i >= 0 && top + i < x.shape[2]
                        ? corner + (top + i) * x.strides[2] + (left + column) * x.strides[3]
                        : kPadding.data();
          prefetch(from[i], sizeof(kPadding), ahead);
        }
        transform_inputs(from, channels.count, ring(column), kChain);
      }
      TOPS_UNROLL for (int j = 0; j < kPoints; ++j) from[j] = ring(first + j);
      for (int64_t i = 0; i < kPoints; ++i) {
        transform_inputs(from, channels.count, to + i * kPoints * input_pitch_, input_pitch_);
        TOPS_UNROLL for (const float*& row : from) row += kChain;
      }
    }
  }

  const float* plain_filters(Range channels, int64_t column) const {
    const Range rows = {channels.first * kAllTaps, channels.count * kAllTaps};
    const int64_t panel = column / kPanel;
    if (job_->packed != nullptr)
      return job_->packed + (panel * job_->filters.count() + rows.first) * kPanel + column % kPanel;
    pack(job_->filters, rows, panel, plain_);
    return plain_ + column % kPanel;
  }

  [[gnu::noinline]] void multiply(int64_t tiles, Range columns) const {
    static constexpr auto kKernels = gemm::tile_kernels<MicroKernel, float>();
    struct Strip {
      decltype(kKernels.of(1, 1)) kernel;
      int64_t first;
    };
    std::array<Strip, kMaxStrips> strips;
    int64_t count = 0;
    gemm::for_each_tile({0, tiles}, [&](Range rows) {
      strips[count++] = {kKernels.of(rows.count, columns.count), rows.first};
    });
    const int64_t step = ceil_div(kAllTaps * kPanel * int64_t{sizeof(float)},
                                  kPrefetchesPerChannel + count * kPairs / kTermsPerPrefetch);
    const float* input = input_;
    for (int64_t chain = 0; chain < job_->chains.count(); ++chain) {
      const Range channels = job_->chains[chain];
      const float* plain = plain_filters(channels, columns.first);
      auto ahead = reinterpret_cast<uintptr_t>(plain + channels.count * kAllTaps * kPanel);
      transform_filters(plain, channels.count, columns.count, filters_, {ahead, step});
      ahead += step * kPrefetchesPerChannel * channels.count;
      for (int64_t pair = 0; pair < kPairs; ++pair, input += input_pitch_) {
        for (const Strip& strip : std::span(strips.data(), count)) {
          strip.kernel(input + strip.first * kChain, filters_ + pair * kFilterPitch, channels.count,
                       sums_ + pair * sums_pitch_ + strip.first * kPanel, {ahead, step}, chain > 0);
          ahead += step * (channels.count / kTermsPerPrefetch);
        }
      }
    }
  }

  [[gnu::noinline, gnu::flatten]] void write(const Tiling::Run& run, Range columns) {
    const Tiling& tiling = job_->tiling;
    const int64_t height = std::min<int64_t>(kResults, tiling.height - run.top);
    for (int64_t tile = 0; tile < run.tiles.count; ++tile) {
      const float* sums = sums_ + (run.tiles.first + tile) * kPanel;
      for (int64_t j = 0; j < kPoints; ++j) {
        transform_outputs(sums + j * sums_pitch_, kPoints * sums_pitch_, columns.count, halfway_ + j * kPanel,
                          kPoints * kPanel);
      }
      for (int64_t i = 0; i < height; ++i) {
        transform_outputs(halfway_ + i * kPoints * kPanel, kPanel, columns.count,
                          pixels_ + i * pixels_pitch_ + tile * kResults * kPanel, kPanel);
      }
    }
    const int64_t width = std::min(run.tiles.count * kResults, tiling.width - run.left);
    for (int64_t i = 0; i < height; ++i) {
      const int64_t first = (run.sample * tiling.height + run.top + i) * tiling.width + run.left;
      is_exact_ &= job_->epilogue.write({first, width}, columns, {pixels_ + i * pixels_pitch_, kPanel});
    }
  }

  const Job* job_;
  int64_t input_pitch_;
  int64_t sums_pitch_;
  int64_t pixels_pitch_;
  float* input_;    // [chain][pair][tile][channel]
  float* plain_;    // a chain of a panel, if there is no derived form
  float* filters_;  // [pair][channel][column]
  float* sums_;     // [pair][tile][column]
  float* pixels_;   // the results of a run: [row][pixel][column]
  float* halfway_;  // a tile that is transformed along one axis
  int64_t block_index_ = -1;
  bool is_exact_ = true;
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const ConvProduct& product) {
  using namespace winograd;
  constexpr int64_t kMinChannels = 16;
  const Windows& windows = product.windows;
  const tops_operand& weight = *product.operands[kWeight];
  if (product.result != kFeatures || windows.rank() != 2 || product.groups != 1 ||
      weight.dtype != TOPS_FLOAT32 || product.operands[kImage]->dtype != TOPS_FLOAT32 ||
      std::min(weight.shape[0], weight.shape[1]) < kMinChannels)
    return false;
  // The multiply-adds for a pair of channels of one sample. The direct kernel skips the padding.
  double direct = 1;
  double tiles = 1;
  for (int axis = 0; axis < 2; ++axis) {
    if (windows.kernel[axis] != kTaps || windows.stride[axis] != 1 || windows.dilation[axis] != 1)
      return false;
    const int64_t results = product.out().shape[2 + axis];
    direct *= std::max(kTaps * static_cast<double>(std::min(results, windows.image[axis])) - 2, 0.0);
    tiles *= static_cast<double>(ceil_div(results, kResults));
  }
  constexpr double kFilterTiles = 3;  // what it costs to transform the filters
  constexpr double kTileCost = 48;    // the 36 products, and a share of the other transforms
  return kTileCost * (std::max<double>(tiles, kMinTiles) + kFilterTiles) < direct;
}

bool convolve_by_winograd(Call call, const ConvProduct& product, const gemm::Stages& stages) {
  using namespace winograd;
  const tops_operand& weight = *product.operands[kWeight];
  const gemm::Rows filters = filter_rows(weight);
  const float* packed = packed_filters(call, weight, filters);
  const gemm::Rows out = pixel_rows(product.out());
  const gemm::Epilogue<float> epilogue(call, out, stages);
  View x(*product.operands[kImage]);
  const int64_t channels = x.shape[1];
  if (!is_channels_last(*x.operand(), TOPS_FLOAT32) || channels % V::kLanes != 0)
    x = channels_last_copy(call, *x.operand(), TOPS_FLOAT32, V::kLanes);

  const Tiling tiling(product.out());
  const Schedule schedule = schedule_for(call, tiling.count, channels, out.width());
  const Job job = {product.windows, *x.operand(),       filters, packed, epilogue,
                   tiling,          {channels, kChain}, schedule};
  StealingLoop loop(call, schedule.threads, [&](Scratch& scratch) { return Worker(job, scratch); });
  return loop.run(schedule.blocks.count() * schedule.columns.count(), [](Worker& worker, int64_t task) {
    worker.run(task);
    return worker.is_exact();
  });
}

}  // namespace tops::cpu::conv

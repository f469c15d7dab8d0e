// A convolution as an indirect GEMM: a row of the left operand is the terms of one result, which are read
// where they lie in a channels-last image.
//
// A task takes a box of results through some blocks of output channels. For each block, it sums the terms a
// chain at a time. That part of the filters stays in the second-level cache while every tile meets it, and
// the next part is prefetched meanwhile.
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/filters.h"
#include "backends/cpu/conv/micro_kernels.h"
#include "backends/cpu/parallel/shares.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

// How the work is cut. Only `chains` affects the bits.
struct Schedule {
  Split chains;
  Split columns;  // of a group, into blocks
  Boxes boxes;
  int64_t blocks;  // of all groups
  int64_t parts;   // into which the blocks are cut for tasks
  // Whether neighbouring tasks share their filters, and not their input.
  bool is_by_columns;
  int64_t threads;
};

Schedule schedule_for(Call call, const Geometry& geometry, const FilterLayout& filters, int64_t size,
                      bool is_staged) {
  constexpr int64_t kBlockBytes = 128 << 10;  // of the filters, for one chain
  constexpr int64_t kSumsBytes = 96 << 10;
  constexpr int64_t kInputBytes = 192 << 10;
  constexpr int64_t kAmplePixels = 16 * int64_t{kTileRows};
  constexpr int64_t kMaxPixels = 1024;
  constexpr double kAmpleTerms = 1 << 20;  // of a task
  const Split chains =
      Split::into(ceil_div(std::max<int64_t>(filters.terms(), 1), kChainTerms), filters.terms());
  const int64_t pixels = geometry.out[0] * dense_steps(geometry.out)[0];
  const int64_t unit = filters.panel_columns;
  const int64_t units = ceil_div(filters.outputs, unit);
  const int64_t depth = filters.is_depthwise ? 2 * filters.taps : filters.terms();
  const double terms = static_cast<double>(pixels) *
                       static_cast<double>(filters.groups * filters.padded_outputs) *
                       static_cast<double>(depth + 16);
  const int64_t threads = useful_threads(call, terms);
  const int64_t wanted =
      threads == 1
          ? 1
          : threads * static_cast<int64_t>(std::clamp(terms / kAmpleTerms / double(threads), 1.0, 16.0));

  const bool has_few_columns = filters.is_depthwise && is_staged;
  int64_t block_units =
      has_few_columns
          ? 2
          : std::max<int64_t>(std::min<int64_t>(kBlockBytes / chains.size, 1024) / size / unit, 1);
  const int64_t read_channels = filters.is_depthwise ? std::min(block_units, units) * unit : filters.channels;
  const int64_t max_pixels =
      std::clamp(kInputBytes / size / std::max<int64_t>(read_channels, 1), 2 * kAmplePixels + 4, kMaxPixels);
  const bool is_by_columns = !filters.is_depthwise && filters.outputs * filters.taps > pixels;

  // The larger operand is cut first, since each thread reads all of the other.
  const int64_t all_units = filters.groups * units;
  const int64_t least = is_by_columns ? ceil_div(std::min(wanted, 2 * threads), all_units)
                                      : std::max(std::min(wanted, pixels / kAmplePixels),
                                                 ceil_div(threads, filters.is_depthwise ? 1 : all_units));
  const Boxes boxes(geometry.out, max_pixels, std::min(least, ceil_div(pixels, kTileRows)),
                    is_by_columns || least == 1 ? 1 : std::min(threads, least));
  if (chains.count() > 1 || is_staged) block_units = std::min(block_units, kSumsBytes / size / unit / boxes.max_pixels());
  // Narrow blocks read the input more often, so they are only for a thread that would have little else to do.
  const int64_t needed = ceil_div(threads == 1 ? 1 : 2 * threads, boxes.count());
  const int64_t parts = std::clamp(ceil_div(wanted, boxes.count()), int64_t{1},
                                   std::min(std::max(all_units / 4, needed), all_units));
  const int64_t count =
      std::max(ceil_div(units, std::max<int64_t>(block_units, 1)), ceil_div(parts, filters.groups));
  const Split columns = {filters.outputs, std::max<int64_t>(units / count, 1) * unit};
  const int64_t blocks = filters.groups * columns.count();
  return {chains,        columns, boxes, blocks, std::min(blocks, round_up(parts, parts > 1 ? threads : 1)),
          is_by_columns, threads};
}

// What all threads share.
template <class T> struct Job {
  const Geometry& geometry;
  const FilterLayout& layout;
  const T* filters;
  const Schedule& schedule;
  const gemm::Epilogue<T>& epilogue;
  const T* x;
  Axes steps;
  // If x is not channels-last, each task copies the part of it that it reads.
  const gemm::Rows* staged;
  int64_t max_staged;
  int64_t tile_step = 0;  // in x, from one tile to the next along a row
};

template <class T> class Worker {
 public:
  Worker(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        regions_(job.geometry, job.steps, job.layout.channels, job.schedule.boxes.max_pixels(), scratch),
        segments_(scratch.take<Segment>(job.schedule.chains.size)) {
    const Schedule& schedule = job.schedule;
    const int64_t pixels = schedule.boxes.max_pixels();
    const int64_t stride = gemm::padded_stride<T>(schedule.columns.size);
    sums_ = {scratch.take<T>(pixels * stride), stride};
    if (!job.epilogue.is_direct()) values_ = {scratch.take<T>(pixels * stride), stride};
    if (job.staged != nullptr) stage_ = scratch.take<T>(job.max_staged * job.steps[3]);
  }

  void run(int64_t task) {
    const Schedule& schedule = job_->schedule;
    const int64_t boxes = schedule.boxes.count();
    const int64_t part = schedule.is_by_columns ? task / boxes : task % schedule.parts;
    open(schedule.is_by_columns ? task % boxes : task / schedule.parts);
    const auto start = [&](int64_t n) { return n * schedule.blocks / schedule.parts; };
    for (int64_t block = start(part); block < start(part + 1); ++block) run_block(block);
  }

  bool is_exact() const { return is_exact_; }

 private:
  struct Block {
    int64_t group;
    Range columns;
  };

  Block block_at(int64_t index) const {
    const Split& columns = job_->schedule.columns;
    return {index / columns.count(), columns[index % columns.count()]};
  }

  void open(int64_t box_index) {
    if (box_index == box_index_) return;
    box_index_ = box_index;
    const Box box = job_->schedule.boxes[box_index];
    results_ = span_of(box, job_->geometry.out);
    if (job_->staged != nullptr) read_ = job_->geometry.input_span(box);
    staged_channels_ = {};
    regions_.list(box, read_.first * job_->steps[3]);
    tiles_ = 0;
    for (const Regions::Region& region : regions_.all()) tiles_ += ceil_div(region.results.count, kTileRows);
  }

  // The first channel that a block reads.
  const T* input(const Block& block) {
    const FilterLayout& layout = job_->layout;
    const Range channels =
        layout.is_depthwise ? block.columns : Range{block.group * layout.channels, layout.channels};
    if (job_->staged == nullptr) return job_->x + channels.first;
    if (std::exchange(staged_channels_, channels) != channels)
      job_->staged->read(read_, channels, kDtypeOf<T>, stage_, job_->steps[3]);
    return stage_;
  }

  void run_block(int64_t index) {
    const Block block = block_at(index);
    const FilterLayout& layout = job_->layout;
    const Split& chains = job_->schedule.chains;
    const int64_t count = std::max<int64_t>(chains.count(), 1);
    const Range columns = {block.group * layout.outputs + block.columns.first, block.columns.count};
    Pass<T> pass = {.is_depthwise = layout.is_depthwise,
                    .x = input(block),
                    .offsets = regions_.offsets(),
                    .filters = job_->filters + layout.offset(block.group, block.columns.first),
                    .panel_size = kPanelColumns<T> * layout.terms(),
                    .sums = sums_,
                    .target = job_->epilogue.open(results_, columns, values_),
                    .numbers = regions_.numbers(),
                    .first_column = columns.first};
    pass.next_filters.step = ceil_div(2 * gemm::kPanelRowBytes, tiles_);
    pass.share = pass.next_filters.step * (chains.size / 2);
    for (int64_t chain = 0; chain < count; ++chain) {
      const bool is_last = chain + 1 == count;
      const Block next = is_last ? block_at((index + 1) % job_->schedule.blocks) : block;
      pass.next_filters.address =
          reinterpret_cast<uintptr_t>(job_->filters + layout.offset(next.group, next.columns.first)) +
          (is_last ? 0 : chains[chain + 1].first * gemm::kPanelRowBytes);
      pass.accumulates = chain > 0;
      pass.epilogue = is_last ? &job_->epilogue : nullptr;
      for (const Regions::Region& region : regions_.all()) {
        pass.segments = {segments_, static_cast<size_t>(regions_.segments(region, chains[chain], segments_))};
        if (pass.segments.empty() && chain > 0 && !is_last) continue;
        aim_at_input(pass, ceil_div(columns.count, kPanelColumns<T>));
        run_pass(pass, region.results, columns.count);
      }
    }
    is_exact_ &= pass.is_exact;
    job_->epilogue.close(results_, columns, values_);
  }

  // The next tile is usually just along the row. Of what it reads, the last tap's pixels are the new ones.
  void aim_at_input(Pass<T>& pass, int64_t panels) const {
    const Segment last = pass.segments.empty() ? Segment{} : pass.segments.back();
    const int64_t count = std::min(last.count, job_->layout.channels);
    pass.next_lines = ceil_div(count * int64_t{sizeof(T)}, panels * kCacheLine);
    pass.next_input = (job_->tile_step + last.offset + last.count - count) * int64_t{sizeof(T)};
  }

  const Job<T>* job_;
  Regions regions_;
  Segment* segments_;
  Strided<T> sums_ = {};    // a row for each result as the regions list them
  Strided<T> values_ = {};  // a row for each result in row-major order
  T* stage_ = nullptr;
  int64_t box_index_ = -1;
  Range results_;
  Range read_;  // the pixels that are staged
  Range staged_channels_;
  int64_t tiles_ = 0;
  bool is_exact_ = true;
};

template <class T> bool convolve_in(Call call, const ConvProduct& product, const gemm::Stages& stages) {
  constexpr tops_dtype kType = kDtypeOf<T>;
  const Geometry geometry(call, product);
  const FilterLayout layout(*product.operands[kWeight], product.groups, product.result, kType);
  const auto* filters = static_cast<const T*>(pack_filters(call, product, layout, kType));
  const gemm::Rows out = pixel_rows(product.out());
  const gemm::Epilogue<T> epilogue(call, out, stages);

  View x(*product.operands[product.result == kImage ? kFeatures : kImage]);
  const bool is_empty = element_count(x.shape) == 0;
  const int64_t multiple = layout.is_depthwise ? Vec<T>::kLanes : 1;
  const int64_t repeats = layout.is_depthwise ? layout.multiplier : 1;
  const bool is_readable =
      is_empty || (is_channels_last(*x.operand(), kType) && x.shape[1] % multiple == 0 && repeats == 1);
  const Schedule schedule = schedule_for(call, geometry, layout, sizeof(T), !is_readable);
  const int64_t max_staged = is_readable ? 0 : geometry.max_input_span(schedule.boxes.largest());
  // Where the boxes would copy the same pixels many times over, all of x is copied once instead.
  const int64_t pixels = element_count(x.shape) / std::max<int64_t>(x.shape[1], 1);
  const bool is_staged = !is_readable && repeats == 1 && max_staged / 3 <= pixels / schedule.boxes.count();
  if (!is_readable && !is_staged) x = channels_last_copy(call, *x.operand(), kType, multiple, repeats);

  const gemm::Rows rows = pixel_rows(*x.operand());
  const int64_t pitch = layout.is_depthwise ? schedule.columns.size : layout.channels;
  Job<T> job = {geometry,
                      layout,
                      filters,
                      schedule,
                      epilogue,
                      is_empty ? filters : reinterpret_cast<const T*>(address_of(*x.operand())),
                      is_empty    ? Axes{}
                      : is_staged ? dense_steps(geometry.in, pitch)
                                  : steps_of(*x.operand()),
                      is_staged ? &rows : nullptr,
                      max_staged};
  if (geometry.out[3] > kTileRows) job.tile_step = kTileRows * std::min(geometry.advance[3], geometry.in[3]) * job.steps[3];
  Workers<Worker<T>> workers(call, schedule.threads,
                             [&](Scratch& scratch) { return Worker<T>(job, scratch); });
  run_in_shares(call, workers, schedule.boxes.count() * schedule.parts,
                [](Worker<T>& worker, int64_t task) { worker.run(task); });
  bool is_exact = true;
  for (int64_t n = 0; n < workers.size(); ++n) is_exact &= workers[n].is_exact();
  return is_exact;
}

}  // namespace

bool convolve(Call call, const ConvProduct& product, tops_dtype compute, const gemm::Stages& stages) {
  return (compute == TOPS_FLOAT64 ? convolve_in<double> : convolve_in<float>)(call, product, stages);
}

}  // namespace tops::cpu::conv

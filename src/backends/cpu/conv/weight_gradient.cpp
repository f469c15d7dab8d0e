// The gradient of a convolution's weight: for each output channel and term, a sum over the pixels.
//
// The pixels are cut into boxes, which are summed region by region, and the boxes into parts that have sums
// of their own (split-K). Both decide the rounding, so they follow from the shapes alone.
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/filters.h"
#include "backends/cpu/conv/micro_kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

// A part's sums are a matrix. A dense one has a row for each output channel of all groups, and a column for
// each term. A depthwise one has a row for each tap, and a column for each channel. A task sums one block of
// it.
template <class T> struct Job {
  int64_t blocks() const { return groups.count() * rows.count() * columns.count(); }
  Strided<T> part(int64_t index) const { return sums.at(index * layout.groups * rows.extent, 0); }

  const Geometry& geometry;
  const FilterLayout& layout;
  const T* x;
  Axes steps;
  const gemm::Rows& g;
  Boxes boxes;
  Split groups;  // a block of several has all their rows
  Split rows;    // of a group
  Split columns;
  Split parts = {};
  Strided<T> sums = {};
};

template <class T> class Worker {
  using V = Vec<T>;
  static constexpr int64_t kGathered = 32;

 public:
  Worker(const Job<T>& job, Scratch& scratch)
      : job_(&job),
        regions_(job.geometry, job.steps, job.layout, kChainTerms, scratch),
        segments_(scratch.take<Segment>(std::max(kPanelColumns<T>, job.rows.size))) {
    const bool is_depthwise = job.layout.is_depthwise;
    const int64_t rows = job.groups.size * job.rows.size;
    block_ = gemm::padded_matrix<T>(scratch, rows, is_depthwise ? job.columns.size : kChainTerms, false);
    if (is_depthwise) return;
    gathered_ = gemm::padded_matrix<T>(scratch, kGathered, rows, false);
    panel_ = scratch.take<T>(kChainTerms * kPanelColumns<T>);
    filled_ = scratch.take<Segment>(kChainTerms);
    row_offsets_ = scratch.take<int64_t>(rows);
    for (int64_t row = 0; row < rows; ++row) row_offsets_[row] = row * block_.row_stride;
  }

  void run(int64_t task, const StopCheck& should_stop) {
    const Job<T>& job = *job_;
    const Range boxes = job.parts[task / job.blocks()];
    const int64_t block = task % job.blocks();
    const Range groups = job.groups[block / job.columns.count() / job.rows.count()];
    const Range rows = job.rows[block / job.columns.count() % job.rows.count()];
    const Range columns = job.columns[block % job.columns.count()];
    const int64_t first_row = groups.first * job.rows.extent + rows.first;
    const Strided<T> sums = job.part(task / job.blocks()).at(first_row, columns.first);
    for (int64_t n = boxes.first; n < boxes.end() && !should_stop(n - boxes.first, boxes.count); ++n) {
      const Box box = job.boxes[n];
      regions_.list(box, 0);
      if (job.layout.is_depthwise) {
        add_depthwise(rows, columns, sums, n > boxes.first);
      } else {
        transpose_gradient(span_of(box, job.geometry.out), {first_row, groups.count * rows.count});
        add_dense(groups, rows.count, columns, sums, n > boxes.first);
      }
    }
  }

 private:
  // Into the block, with a column for each pixel as the regions list them.
  void transpose_gradient(Range pixels, Range outputs) {
    const gemm::Rows& g = job_->g;
    const auto row = [&](int64_t pixel) { return reinterpret_cast<T*>(g.row(pixel)) + outputs.first; };
    const auto transpose = [&](Strided<T> from, Range to) {
      transfer_tile(matrix_of(block_.at(0, to.first)), matrix_of(from).transposed(), outputs.count, to.count);
    };
    const Range all = {0, pixels.count};
    if (regions_.all().size() == 1) return transpose({row(pixels.first), g.row_stride()}, all);
    for (int64_t first = 0; first < all.count; first += kGathered) {
      const Range some = all.part(first, kGathered);
      for (int64_t n = 0; n < some.count; ++n)
        std::copy_n(row(regions_.numbers()[first + n]), outputs.count, gathered_.row(n));
      transpose(gathered_, some);
    }
  }

  // The block meets one panel after another of the box's im2col matrix, in the forward micro-kernel.
  void add_dense(Range groups, int64_t outputs, Range terms, Strided<T> sums, bool accumulates) {
    Pass<T> pass = {.x = block_.data,
                    .offsets = row_offsets_,
                    .filters = panel_,
                    .accumulates = accumulates,
                    .next_filters = {reinterpret_cast<uintptr_t>(panel_), 0}};
    for (int64_t n = 0; n < groups.count; ++n) {
      const T* x = job_->x + (groups.first + n) * job_->layout.channels;
      for (int64_t first = terms.first; first < terms.end(); first += kPanelColumns<T>) {
        const Range columns = terms.part(first, kPanelColumns<T>);
        pass.segments = fill_panel(x, columns);
        pass.sums = sums.at(0, first - terms.first);
        run_pass(pass, {n * outputs, outputs}, columns.count);
      }
    }
  }

  // A row for each pixel. It leaves out the regions where all these terms are in the padding, and returns the
  // rows that it has filled.
  std::span<const Segment> fill_panel(const T* x, Range terms) {
    size_t runs = 0;
    for (const Regions::Region& region : regions_.all()) {
      const std::span<const Segment> segments(segments_, regions_.segments(region, terms, segments_));
      if (segments.empty()) continue;
      const Range rows = region.results;
      fill_rows(x, rows, terms, segments);
      if (runs == 0 || filled_[runs - 1].term + filled_[runs - 1].count < rows.first)
        filled_[runs++] = {rows.first, rows.first, 0};
      filled_[runs - 1].count += rows.count;
    }
    return {filled_, runs};
  }

  // The terms that are in no segment are zeros.
  void fill_rows(const T* x, Range rows, Range terms, std::span<const Segment> segments) {
    const int64_t width = round_up(terms.count, V::kLanes);
    const int64_t* offsets = regions_.offsets() + rows.first;
    T* to = panel_ + rows.first * width;
    if (segments[0].count == kPanelColumns<T>) {
      for (int64_t n = 0, at = segments[0].offset; n < rows.count; ++n) {
        const T* from = x + (offsets[n] + at);
        prefetch(from, kPanelColumns<T> * sizeof(T), kPanelColumns<T> * sizeof(T));
        std::memcpy(to + n * kPanelColumns<T>, from, kPanelColumns<T> * sizeof(T));
      }
      return;
    }
    int64_t covered = 0;
    for (const Segment& segment : segments) covered += segment.count;
    if (covered < width) std::fill_n(to, rows.count * width, T{0});
    // A segment is copied in pieces of fixed sizes, each for all the pixels.
    for (const Segment& segment : segments) {
      int64_t done = 0;
      const auto copy = [&]<int64_t Size>(std::integral_constant<int64_t, Size>) {
        for (; done + Size <= segment.count; done += Size) {
          const int64_t at = segment.offset + done;
          T* column = to + (segment.term - terms.first + done);
          for (int64_t n = 0; n < rows.count; ++n)
            std::memcpy(column + n * width, x + (offsets[n] + at), Size * sizeof(T));
        }
      };
      copy(std::integral_constant<int64_t, 8>());
      copy(std::integral_constant<int64_t, 4>());
      copy(std::integral_constant<int64_t, 2>());
      copy(std::integral_constant<int64_t, 1>());
    }
  }

  void add_depthwise(Range taps, Range channels, Strided<T> sums, bool accumulates) {
    constexpr int kTaps = 3;
    std::fill(block_.data, block_.row(taps.count), T{0});
    for (const Regions::Region& region : regions_.all()) {
      const int64_t count = regions_.segments(region, taps, segments_);
      for (int64_t n = 0; n < channels.count; n += 2 * V::kLanes) {
        const bool is_pair = n + V::kLanes < channels.count;
        for (int64_t tap = 0; tap < count; tap += kTaps) {
          const std::span<const Segment> some(segments_ + tap, std::min<int64_t>(kTaps, count - tap));
          const auto add = is_pair ? &Worker::add_taps<kTaps, 2> : &Worker::add_taps<kTaps, 1>;
          (this->*add)(region.results, some, channels.first + n, n, taps.first);
        }
      }
    }
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      for (int64_t n = 0; n < channels.count; n += V::kLanes) {
        const V sum = load(block_.row(tap) + n);
        store(sums.row(tap) + n, accumulates ? load(sums.row(tap) + n) + sum : sum);
      }
    }
  }

  // Fewer taps repeat the last one.
  template <int Taps, int Vectors>
  void add_taps(Range results, std::span<const Segment> taps, int64_t channel, int64_t column,
                int64_t first_tap) {
    V sums[Taps][Vectors];
    const T* x[Taps];
    TOPS_UNROLL for (int t = 0; t < Taps; ++t) {
      x[t] = job_->x + channel + taps[std::min<size_t>(t, taps.size() - 1)].offset;
      TOPS_UNROLL for (V& sum : sums[t]) sum = 0;
    }
    const T* all_g = reinterpret_cast<const T*>(job_->g.row(0)) + channel;
    const int64_t stride = job_->g.row_stride();
    for (int64_t n = results.first; n < results.end(); ++n) {
      const T* g = all_g + regions_.numbers()[n] * stride;
      const int64_t at = regions_.offsets()[n];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        const V factor = load(g + v * V::kLanes);
        TOPS_UNROLL for (int t = 0; t < Taps; ++t) sums[t][v] =
            fma(factor, load(x[t] + at + v * V::kLanes), sums[t][v]);
      }
    }
    TOPS_UNROLL for (int t = 0; t < Taps; ++t) {
      if (t >= std::ssize(taps)) break;
      T* to = block_.row(taps[t].term - first_tap) + column;
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v)
          store(to + v * V::kLanes, load(to + v * V::kLanes) + sums[t][v]);
    }
  }

  const Job<T>* job_;
  Regions regions_;
  Segment* segments_;
  Strided<T> block_ = {};  // dense: the transpose of a box of g. Depthwise: one box's sums.
  Strided<T> gathered_ = {};
  T* panel_ = nullptr;
  Segment* filled_ = nullptr;
  int64_t* row_offsets_ = nullptr;
};

// Adds up the parts, and writes their sums in the weight's own order.
template <class T> class Finisher {
 public:
  Finisher(const Job<T>& job, const gemm::Rows& to, int64_t filters, Scratch& scratch)
      : job_(&job), to_(&to), buffer_(scratch.take<T>(filters * to.width())) {}

  // False if a result may not be finite.
  bool run(Range filters) {
    const FilterLayout& layout = job_->layout;
    const Range rows = layout.is_depthwise ? Range{0, layout.taps} : filters;
    const Range columns = layout.is_depthwise ? filters : Range{0, layout.terms()};
    const Strided<T> sums = job_->sums.at(rows.first, columns.first);
    const int64_t part_size = job_->part(1).data - job_->sums.data;
    Vec<T> total = 0;
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t n = 0; n < columns.count; n += Vec<T>::kLanes) {
        T* at = sums.row(row) + n;
        Vec<T> sum = load(at) + 0;
        for (int64_t part = 1; part < job_->parts.count(); ++part) sum = sum + load(at + part * part_size);
        store(at, sum);
        total = total + select(lane_numbers<T>() < Vec<T>(columns.count - n), sum, Vec<T>(0));
      }
    }
    write(filters, sums);
    return all(isfinite(total));
  }

 private:
  void write(Range filters, Strided<T> sums) const {
    const FilterLayout& layout = job_->layout;
    const int64_t terms = layout.terms();
    if (layout.is_depthwise) {
      transfer_tile(row_major(buffer_, kDtypeOf<T>, terms), matrix_of(sums).transposed(), filters.count,
                    terms);
    } else if (layout.taps == 1) {
      return to_->write(filters, {0, terms}, kDtypeOf<T>, sums.data, sums.row_stride);
    } else {
      for (int64_t n = 0; n < filters.count; ++n) {
        transfer_tile(row_major(buffer_ + n * terms, kDtypeOf<T>, layout.taps),
                      row_major(sums.row(n), kDtypeOf<T>, layout.channels).transposed(), layout.channels,
                      layout.taps);
      }
    }
    to_->write(filters, {0, terms}, kDtypeOf<T>, buffer_, terms);
  }

  const Job<T>* job_;
  const gemm::Rows* to_;
  T* buffer_;
};

template <class T> bool finish(Call call, const Job<T>& job, const tops_operand& weight) {
  const gemm::Rows to(weight, all_axes(weight.rank) - 1);
  const int64_t least = job.layout.is_depthwise ? kCacheLine / sizeof(T) : 1;
  const Split filters = {to.count(), round_up(ceil_div(4096, to.width()), least)};
  const double terms =
      static_cast<double>(element_count(shape_of(weight))) * 8.0 * double(job.parts.count() + 2);
  StealingLoop loop(call, useful_threads(call, terms),
                    [&](Scratch& scratch) { return Finisher<T>(job, to, filters.size, scratch); });
  return loop.run(filters.count(),
                  [&](Finisher<T>& worker, int64_t task) { return worker.run(filters[task]); });
}

// In blocks of about equal size, of at most `most` and a multiple of `unit`.
Split blocks_of(int64_t extent, int64_t most, int64_t unit) {
  return {extent, round_up(Split::into(ceil_div(extent, most), extent).size, unit)};
}

template <class T> bool write_in(Call call, const ConvProduct& product) {
  constexpr tops_dtype kType = kDtypeOf<T>;
  constexpr int64_t kAmpleTasks = 32;
  // With kChainTerms, these keep the roundings within the error bound up to 131,072 pixels.
  constexpr int64_t kBoxesInPart = 32;
  constexpr int64_t kPartsForAccuracy = 24;
  ConvProduct forward = product;
  forward.result = kFeatures;
  const Geometry geometry(call, forward);
  const FilterLayout layout(product.out(), product.groups, kFeatures, kType);
  const int64_t multiple = layout.is_depthwise ? Vec<T>::kLanes : 1;
  const auto readable = [&](const tops_operand& given, int64_t repeats, bool must_be_plain) {
    const bool is_ready = is_channels_last(given, kType) && given.shape[1] % multiple == 0 && repeats == 1;
    return is_ready && (!must_be_plain || pixel_rows(given).is_plain(kType))
               ? View(given)
               : channels_last_copy(call, given, kType, multiple, repeats);
  };
  View x = readable(*product.operands[kImage], layout.is_depthwise ? layout.multiplier : 1, false);
  const gemm::Rows g = pixel_rows(*readable(*product.operands[kFeatures], 1, true).operand());

  // Neighbouring groups share cache lines, so a task takes several small ones.
  const int64_t groups = std::max<int64_t>(64 / std::max(layout.outputs, layout.channels), 1);
  Job<T> job = {geometry,
                layout,
                reinterpret_cast<const T*>(address_of(*x.operand())),
                steps_of(*x.operand()),
                g,
                Boxes(geometry.out, kChainTerms),
                blocks_of(layout.groups, groups, 1),
                layout.is_depthwise ? blocks_of(layout.taps, 64, 1) : blocks_of(layout.outputs, 144, 1),
                layout.is_depthwise ? blocks_of(layout.outputs, 192, 2 * Vec<T>::kLanes)
                                    : blocks_of(layout.terms(), 320, kPanelColumns<T>)};
  const int64_t boxes = job.boxes.count();
  job.parts = Split::into(
      std::max(ceil_div(kAmpleTasks, job.blocks()), std::min(boxes / kBoxesInPart, kPartsForAccuracy)),
      boxes);
  const int64_t stride = gemm::padded_stride<T>(job.columns.extent);
  job.sums = {call.scratch<T>(element_count({job.parts.count(), layout.groups, job.rows.extent, stride})),
              stride};

  const double terms = static_cast<double>(g.count()) * static_cast<double>(layout.size());
  StealingLoop loop(call, useful_threads(call, terms),
                    [&](Scratch& scratch) { return Worker<T>(job, scratch); });
  loop.run(
      job.parts.count() * job.blocks(),
      [](Worker<T>& worker, int64_t task, const StopCheck& should_stop) { worker.run(task, should_stop); });
  return finish(call, job, product.out());
}

}  // namespace

bool write_weight_gradient(Call call, const ConvProduct& product, tops_dtype compute) {
  for (const int role : {kImage, kFeatures}) {
    if (element_count(shape_of(*product.operands[role])) > 0) continue;
    call.run("cast", {constant<0>()}, &product.out());
    return true;
  }
  return (compute == TOPS_FLOAT64 ? write_in<double> : write_in<float>)(call, product);
}

}  // namespace tops::cpu::conv

// The gradient of a convolution's weight. It shapes the work of weight_sums.h, and then adds up the parts.
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/weight_sums.h"
#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

// Adds up the parts, and writes their sums in the weight's own order.
template <class T> class Finisher {
 public:
  // `to` has a row for each filter, with its elements in the order of the terms if it `takes_terms`.
  Finisher(const WeightSums<T>& job, const gemm::Rows& to, bool takes_terms, int64_t filters,
           Scratch& scratch)
      : job_(&job), to_(&to), takes_terms_(takes_terms), buffer_(scratch.take<T>(filters * to.width())) {}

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
    } else if (takes_terms_) {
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

  const WeightSums<T>* job_;
  const gemm::Rows* to_;
  bool takes_terms_;
  T* buffer_;
};

template <class T> bool finish(Call call, const WeightSums<T>& job, const tops_operand& weight) {
  View view(weight);
  const bool takes_terms = !job.layout.is_depthwise && (job.layout.taps == 1 || weight.strides[1] == 1);
  if (takes_terms) {
    for (int axis = 1; axis + 1 < weight.rank; ++axis) view.transpose(axis, axis + 1);
  }
  const gemm::Rows to(*view.operand(), all_axes(weight.rank) - 1);
  const int64_t least = job.layout.is_depthwise ? kCacheLine / sizeof(T) : 1;
  const Split filters = {to.count(), round_up(ceil_div(4096, to.width()), least)};
  const double terms =
      static_cast<double>(element_count(shape_of(weight))) * 8.0 * double(job.parts.count() + 2);
  StealingLoop loop(call, useful_threads(call, terms), [&](Scratch& scratch) {
    return Finisher<T>(job, to, takes_terms, filters.size, scratch);
  });
  return loop.run(filters.count(),
                  [&](Finisher<T>& worker, int64_t task) { return worker.run(filters[task]); });
}

// In blocks of about equal size, of at most `most` and a multiple of `unit`.
Split blocks_of(int64_t extent, int64_t most, int64_t unit) {
  return {extent, round_up(Split::into(ceil_div(extent, most), extent).size, unit)};
}

// The input pixels of a box, if its taps can share a panel of those and copy far less that way. Otherwise 0.
template <class T> int64_t shared_pixels(const WeightSums<T>& job) {
  constexpr int64_t kMaxPixels = 4 * kChainTerms;
  constexpr int64_t kMaxTaps = 27;  // a block has them all, and each part has sums for it
  if (job.geometry.advance[3] != 1 || job.layout.channels % Vec<T>::kLanes != 0 || job.layout.taps > kMaxTaps)
    return 0;
  int64_t pixels = 1;
  for (const Range along : job.geometry.max_input_box(job.boxes.largest())) pixels *= along.count;
  return pixels <= kMaxPixels && 2 * pixels / job.boxes.max_pixels() < job.layout.taps ? pixels : 0;
}

template <class T> void cut_into_blocks(WeightSums<T>& job) {
  const FilterLayout& layout = job.layout;
  // Neighbouring groups share cache lines, so a task takes several small ones.
  job.groups =
      blocks_of(layout.groups, std::max<int64_t>(64 / std::max(layout.outputs, layout.channels), 1), 1);
  if (layout.is_depthwise) {
    job.rows = blocks_of(layout.taps, 64, 1);
    job.columns = blocks_of(layout.outputs, 192, 2 * Vec<T>::kLanes);
    return;
  }
  job.shared_pixels = shared_pixels(job);
  const bool is_shared = job.shared_pixels > 0;
  job.rows = blocks_of(layout.outputs, is_shared ? 72 : 144, 1);
  job.columns = is_shared ? blocks_of(layout.channels, 64, kPanelColumns<T>)
                          : blocks_of(layout.terms(), 320, kPanelColumns<T>);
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
  const FilterLayout layout(product.out(), product.groups, kWeight, kType);
  const int64_t multiple = layout.is_depthwise ? Vec<T>::kLanes : 1;
  const auto readable = [&](const tops_operand& given, int64_t repeats, bool must_be_plain) {
    const bool is_ready = is_channels_last(given, kType) && given.shape[1] % multiple == 0 && repeats == 1;
    return is_ready && (!must_be_plain || pixel_rows(given).is_plain(kType))
               ? View(given)
               : channels_last_copy(call, given, kType, multiple, repeats);
  };
  View x = readable(*product.operands[kImage], layout.is_depthwise ? layout.multiplier : 1, false);
  const gemm::Rows g = pixel_rows(*readable(*product.operands[kFeatures], 1, true).operand());

  WeightSums<T> job = {geometry,
                       layout,
                       reinterpret_cast<const T*>(address_of(*x.operand())),
                       steps_of(*x.operand()),
                       g,
                       Boxes(geometry.out, kChainTerms)};
  cut_into_blocks(job);
  const int64_t boxes = job.boxes.count();
  job.parts = Split::into(
      std::max(ceil_div(kAmpleTasks, job.blocks()), std::min(boxes / kBoxesInPart, kPartsForAccuracy)),
      boxes);
  const int64_t stride = gemm::padded_stride<T>(layout.is_depthwise ? layout.outputs : layout.terms());
  job.sums = {call.scratch<T>(element_count({job.parts.count(), layout.groups, job.rows.extent, stride})),
              stride};
  add_up(call, job);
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

#include "backends/cpu/conv/weight_sums.h"

#include "backends/cpu/simd/tile_transfer.h"

namespace tops::cpu::conv {
namespace {

struct Block {
  Range groups;
  Range rows;
  Range columns;
};

// The next box's g and x, which the loops over this box prefetch a step at a time.
class Upcoming {
 public:
  // At most twice.
  void add(const void* from, int64_t bytes) {
    second_ = {reinterpret_cast<uintptr_t>(from), bytes};
    if (first_.bytes < second_.bytes) std::swap(first_, second_);
  }

  void spread_over(int64_t steps, int64_t max_step) {
    step_ = std::min(ceil_div(first_.bytes + second_.bytes, steps), max_step);
  }

  gemm::Prefetch take(int64_t steps) {
    Memory& left = first_.bytes > 0 ? first_ : second_;
    if (left.bytes <= 0) return {reinterpret_cast<uintptr_t>(this), 0};
    left.bytes -= steps * step_;
    return {std::exchange(left.address, left.address + steps * step_), step_};
  }

 private:
  struct Memory {
    uintptr_t address = 0;
    int64_t bytes = 0;
  };

  Memory first_;  // the larger
  Memory second_;
  int64_t step_ = 0;
};

// The transpose of a box of g meets one panel of x after another, in the forward micro-kernel.
template <class T> class Dense {
  using V = Vec<T>;
  static constexpr int64_t kGathered = 32;

 public:
  Dense(const WeightSums<T>& job, Scratch& scratch)
      : job_(&job),
        regions_(job.geometry, job.steps, job.layout, kChainTerms, scratch),
        segments_(scratch.take<Segment>(kPanelColumns<T>)),
        runs_(scratch.take<Segment>(kChainTerms)),
        panel_(scratch.take<T>(std::max(kChainTerms, job.shared_pixels) * kPanelColumns<T>)) {
    const int64_t rows = job.groups.size * job.rows.size;
    transposed_ = gemm::padded_matrix<T>(scratch, rows, kChainTerms, false);
    gathered_ = gemm::padded_matrix<T>(scratch, kGathered, rows, false);
    row_offsets_ = scratch.take<int64_t>(rows);
    for (int64_t row = 0; row < rows; ++row) row_offsets_[row] = row * transposed_.row_stride;
  }

  void add(const Box& box, const Block& block, Strided<T> sums, bool accumulates, Upcoming upcoming) {
    const FilterLayout& layout = job_->layout;
    const bool is_shared = job_->shared_pixels > 0;
    const int64_t passes = is_shared ? layout.taps : 1;
    const Range pixels = span_of(box, job_->geometry.out);
    const Box read = is_shared ? job_->geometry.input_box(box) : Box{};
    if (!is_shared) regions_.list(box, 0);
    transpose_gradient(
        pixels,
        {block.groups.first * layout.outputs + block.rows.first, block.groups.count * block.rows.count},
        is_shared || regions_.all().size() == 1);

    const int64_t tiles = ceil_div(block.rows.count, kTileRows);
    const int64_t steps = ceil_div(pixels.count, 2);
    upcoming.spread_over(
        block.groups.count * ceil_div(block.columns.count, kPanelColumns<T>) * passes * tiles * steps,
        kCacheLine);
    Pass<T> pass = {
        .x = transposed_.data, .offsets = row_offsets_, .filters = panel_, .accumulates = accumulates};
    for (int64_t n = 0; n < block.groups.count; ++n) {
      const T* x = job_->x + (block.groups.first + n) * layout.channels;
      for (int64_t first = block.columns.first; first < block.columns.end(); first += kPanelColumns<T>) {
        const Range columns = block.columns.part(first, kPanelColumns<T>);
        if (is_shared) copy_pixels(x, read, columns);
        for (int64_t tap = 0; tap < passes; ++tap) {
          pass.segments = is_shared ? runs_of_tap(box, read, tap) : copy_terms(x, columns);
          pass.sums = sums.at(0, tap * layout.channels + first - block.columns.first);
          pass.next_filters = upcoming.take(tiles * steps);
          pass.share = steps * pass.next_filters.step;
          run_pass(pass, {n * block.rows.count, block.rows.count}, columns.count);
        }
      }
    }
  }

 private:
  // With a column for each pixel: in row-major order, or else as the regions list them.
  void transpose_gradient(Range pixels, Range outputs, bool is_in_order) {
    const gemm::Rows& g = job_->g;
    const auto row = [&](int64_t pixel) { return reinterpret_cast<T*>(g.row(pixel)) + outputs.first; };
    const auto transpose = [&](Strided<T> from, Range to) {
      transfer_tile(matrix_of(transposed_.at(0, to.first)), matrix_of(from).transposed(), outputs.count,
                    to.count);
    };
    const Range all = {0, pixels.count};
    if (is_in_order) return transpose({row(pixels.first), g.row_stride()}, all);
    for (int64_t first = 0; first < all.count; first += kGathered) {
      const Range some = all.part(first, kGathered);
      for (int64_t n = 0; n < some.count; ++n)
        std::copy_n(row(regions_.numbers()[first + n]), outputs.count, gathered_.row(n));
      transpose(gathered_, some);
    }
  }

  // ---- A panel that the taps share has a row for each input pixel. The channels are whole vectors.

  void copy_pixels(const T* x, const Box& read, Range channels) {
    const Axes& steps = job_->steps;
    T* to = panel_;
    for_each_line(read, [&](int64_t n, int64_t d, int64_t h) {
      const T* from = x + (n * steps[0] + d * steps[1] + h * steps[2] + channels.first);
      for (int64_t w = read[3].first; w < read[3].end(); ++w, to += channels.count) {
        TOPS_UNROLL for (int64_t at = 0; at < kPanelColumns<T>; at += V::kLanes) {
          if (at < channels.count) store(to + at, load(from + w * steps[3] + at));
        }
      }
    });
  }

  // The results that have the tap inside the image, line by line.
  std::span<const Segment> runs_of_tap(const Box& box, const Box& read, int64_t tap) {
    const Geometry& geometry = job_->geometry;
    Box inside;
    Axes columns;  // the steps of the transpose's columns, and of the panel's rows
    Axes rows;
    Segment first = {};
    for (int64_t axis = 3, column = 1, row = 1; axis >= 0; tap /= geometry.kernel[axis--]) {
      const Run run = geometry.with_tap(static_cast<int>(axis), tap % geometry.kernel[axis], box[axis]);
      if (run.count == 0) return {};
      inside[axis] = {0, run.count};
      columns[axis] = std::exchange(column, column * box[axis].count);
      rows[axis] = run.count > 1 ? row * geometry.advance[axis] : 0;
      first.offset += (run.first - box[axis].first) * columns[axis];
      first.term += (run.pixel - read[axis].first) * std::exchange(row, row * read[axis].count);
    }
    int64_t count = 0;
    for_each_line(inside, [&](int64_t n, int64_t d, int64_t h) {
      count = append(runs_, count,
                     {first.offset + n * columns[0] + d * columns[1] + h * columns[2],
                      first.term + n * rows[0] + d * rows[1] + h * rows[2], inside[3].count});
    });
    return {runs_, runs_ + count};
  }

  template <class Visit> static void for_each_line(const Box& box, Visit visit) {
    for (int64_t n = box[0].first; n < box[0].end(); ++n) {
      for (int64_t d = box[1].first; d < box[1].end(); ++d) {
        for (int64_t h = box[2].first; h < box[2].end(); ++h) visit(n, d, h);
      }
    }
  }

  // ---- Any other panel is a part of the im2col matrix, with a row for each result as the regions list them.

  // It leaves out the regions where all these terms are in the padding, and returns the rows that it has
  // filled.
  std::span<const Segment> copy_terms(const T* x, Range terms) {
    int64_t count = 0;
    for (const Regions::Region& region : regions_.all()) {
      const std::span<const Segment> segments(segments_, regions_.segments(region, terms, segments_));
      if (segments.empty()) continue;
      const Range rows = region.results;
      for (int64_t first = rows.first; first < rows.end(); first += kGathered)
        fill_rows(x, rows.part(first, kGathered), terms, segments);
      count = append(runs_, count, {rows.first, rows.first, rows.count});
    }
    return {runs_, runs_ + count};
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
    // A segment is copied in pieces of one size, each for all the pixels. The last overlaps the one before.
    for (const Segment& segment : segments) {
      const auto copy = [&]<int64_t Size>(std::integral_constant<int64_t, Size>) {
        for (int64_t done = 0; done < segment.count; done += Size) {
          const int64_t start = std::min(done, segment.count - Size);
          const int64_t at = segment.offset + start;
          T* column = to + (segment.term - terms.first + start);
          for (int64_t n = 0; n < rows.count; ++n)
            std::memcpy(column + n * width, x + (offsets[n] + at), Size * sizeof(T));
        }
      };
      segment.count >= 16  ? copy(std::integral_constant<int64_t, 16>())
      : segment.count >= 8 ? copy(std::integral_constant<int64_t, 8>())
      : segment.count >= 4 ? copy(std::integral_constant<int64_t, 4>())
      : segment.count >= 2 ? copy(std::integral_constant<int64_t, 2>())
                           : copy(std::integral_constant<int64_t, 1>());
    }
  }

  const WeightSums<T>* job_;
  Regions regions_;
  Segment* segments_;
  Segment* runs_;  // of the transpose's columns, and of the panel's rows
  T* panel_;
  Strided<T> transposed_ = {};
  Strided<T> gathered_ = {};
  int64_t* row_offsets_ = nullptr;
};

template <class T> class Depthwise {
  using V = Vec<T>;
  static constexpr int kTaps = 3;
  static constexpr int kPrefetchedLines = 2;

 public:
  Depthwise(const WeightSums<T>& job, Scratch& scratch)
      : job_(&job),
        regions_(job.geometry, job.steps, job.layout, kChainTerms, scratch),
        segments_(scratch.take<Segment>(job.rows.size)),
        box_sums_(gemm::padded_matrix<T>(scratch, job.rows.size, job.columns.size, false)) {}

  void add(const Box& box, const Block& block, Strided<T> sums, bool accumulates, Upcoming upcoming) {
    const Range taps = block.rows;
    const Range channels = block.columns;
    regions_.list(box, 0);
    upcoming.spread_over(span_of(box, job_->geometry.out).count * ceil_div(taps.count, kTaps) *
                             ceil_div(channels.count, 2 * V::kLanes),
                         int64_t{kPrefetchedLines} * kCacheLine);
    std::fill(box_sums_.data, box_sums_.row(taps.count), T{0});
    for (const Regions::Region& region : regions_.all()) {
      const int64_t count = regions_.segments(region, taps, segments_);
      for (int64_t n = 0; n < channels.count; n += 2 * V::kLanes) {
        const auto add = n + V::kLanes < channels.count ? &Depthwise::add_taps<2> : &Depthwise::add_taps<1>;
        for (int64_t tap = 0; tap < count; tap += kTaps) {
          const std::span<const Segment> some(segments_ + tap, std::min<int64_t>(kTaps, count - tap));
          (this->*add)(region.results, some, channels.first + n, n, taps.first,
                       upcoming.take(region.results.count));
        }
      }
    }
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      for (int64_t n = 0; n < channels.count; n += V::kLanes) {
        const V sum = load(box_sums_.row(tap) + n);
        store(sums.row(tap) + n, accumulates ? load(sums.row(tap) + n) + sum : sum);
      }
    }
  }

 private:
  // Fewer taps repeat the last one.
  template <int Vectors>
  void add_taps(Range results, std::span<const Segment> taps, int64_t channel, int64_t column,
                int64_t first_tap, gemm::Prefetch ahead) {
    V sums[kTaps][Vectors];
    const T* x[kTaps];
    TOPS_UNROLL for (int t = 0; t < kTaps; ++t) {
      x[t] = job_->x + channel + taps[std::min<size_t>(t, taps.size() - 1)].offset;
      TOPS_UNROLL for (V& sum : sums[t]) sum = 0;
    }
    const T* all_g = reinterpret_cast<const T*>(job_->g.row(0)) + channel;
    const int64_t stride = job_->g.row_stride();
    for (int64_t n = results.first; n < results.end(); ++n) {
      ahead.next<kPrefetchedLines>();
      const T* g = all_g + regions_.numbers()[n] * stride;
      const int64_t at = regions_.offsets()[n];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        const V factor = load(g + v * V::kLanes);
        TOPS_UNROLL for (int t = 0; t < kTaps; ++t) sums[t][v] =
            fma(factor, load(x[t] + at + v * V::kLanes), sums[t][v]);
      }
    }
    TOPS_UNROLL for (int t = 0; t < kTaps; ++t) {
      if (t >= std::ssize(taps)) break;
      T* to = box_sums_.row(taps[t].term - first_tap) + column;
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v)
          store(to + v * V::kLanes, load(to + v * V::kLanes) + sums[t][v]);
    }
  }

  const WeightSums<T>* job_;
  Regions regions_;
  Segment* segments_;
  Strided<T> box_sums_;
};

// It leaves out an operand of whose memory the block reads only a little.
template <class T> Upcoming upcoming_of(const WeightSums<T>& job, const Block& block, const Box& box) {
  const FilterLayout& layout = job.layout;
  const int64_t outputs = layout.is_depthwise ? block.columns.count : block.groups.count * block.rows.count;
  const int64_t channels = layout.is_depthwise
                               ? block.columns.count
                               : block.groups.count * std::min(block.columns.count, layout.channels);
  Upcoming upcoming;
  const Range pixels = span_of(box, job.geometry.out);
  if (job.g.row_stride() > 0 && job.g.row_stride() <= 2 * outputs)
    upcoming.add(job.g.row(pixels.first), pixels.count * job.g.row_bytes());
  const int64_t pitch = job.steps[3];
  if (pitch <= 0 || pitch > 2 * channels) return upcoming;
  const Box read = job.geometry.input_box(box);
  int64_t first = 0;
  for (int axis = 0; axis < 4; ++axis) first += read[axis].first * job.steps[axis];
  const int64_t count = std::min(span_of(read, job.geometry.in).count, 8 * kChainTerms);
  upcoming.add(job.x + first, count * pitch * int64_t{sizeof(T)});
  return upcoming;
}

template <class Worker, class T> void run_tasks(Call call, const WeightSums<T>& job) {
  const double terms = static_cast<double>(job.g.count()) * static_cast<double>(job.layout.size());
  StealingLoop loop(call, useful_threads(call, terms),
                    [&](Scratch& scratch) { return Worker(job, scratch); });
  loop.run(job.parts.count() * job.blocks(), [&](Worker& worker, int64_t task, const StopCheck& should_stop) {
    const Range boxes = job.parts[task / job.blocks()];
    const int64_t index = task % job.blocks();
    const Block block = {job.groups[index / job.columns.count() / job.rows.count()],
                         job.rows[index / job.columns.count() % job.rows.count()],
                         job.columns[index % job.columns.count()]};
    const Strided<T> sums =
        job.part(task / job.blocks())
            .at(block.groups.first * job.rows.extent + block.rows.first, block.columns.first);
    for (int64_t n = boxes.first; n < boxes.end() && !should_stop(n - boxes.first, boxes.count); ++n) {
      worker.add(job.boxes[n], block, sums, n > boxes.first,
                 n + 1 < job.boxes.count() ? upcoming_of(job, block, job.boxes[n + 1]) : Upcoming());
    }
  });
}

}  // namespace

template <class T> void add_up(Call call, const WeightSums<T>& job) {
  job.layout.is_depthwise ? run_tasks<Depthwise<T>>(call, job) : run_tasks<Dense<T>>(call, job);
}

template void add_up(Call, const WeightSums<float>&);
template void add_up(Call, const WeightSums<double>&);

}  // namespace tops::cpu::conv

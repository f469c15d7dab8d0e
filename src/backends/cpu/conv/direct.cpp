// One convolution, shared between the threads. A task is a box of results and some blocks of output channels.
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/layer.h"
#include "backends/cpu/conv/planar.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::conv {
namespace {

struct Tasks {
  int64_t threads;
  Boxes boxes;
  int64_t parts;  // into which the blocks are cut
  // Whether neighbouring tasks share their filters, and not their input.
  bool is_by_columns;
};

// Cuts the layer too.
template <class T> Tasks cut_into_tasks(Call call, Layer<T>& layer, bool is_staged) {
  constexpr int64_t kInputBytes = 192 << 10;
  constexpr int64_t kAmplePixels = 16 * int64_t{kTileRows};
  constexpr int64_t kMaxPixels = 1024;
  constexpr double kAmpleTerms = 1 << 20;  // of a task
  const FilterLayout& filters = layer.layout;
  const int64_t pixels = layer.out.count();
  const double terms = static_cast<double>(pixels) * filters.cost();
  const int64_t threads = useful_threads(call, terms);
  const auto each =
      static_cast<int64_t>(std::clamp(terms / kAmpleTerms / static_cast<double>(threads), 1.0, 16.0));
  const int64_t wanted = threads == 1 ? 1 : threads * each;

  // A depthwise block reads only its own channels, so a narrow one stages long rows of few.
  const int64_t most = filters.is_depthwise && is_staged ? 2 : layer.max_panels(1, false);
  const int64_t read =
      filters.is_depthwise ? std::min(most, layer.panels()) * filters.panel_columns : filters.channels;
  const int64_t max_pixels = std::clamp(kInputBytes / int64_t{sizeof(T)} / std::max<int64_t>(read, 1),
                                        2 * kAmplePixels + 4, kMaxPixels);

  // The larger operand is cut first, since each thread reads all of the other.
  const bool is_by_columns = !filters.is_depthwise && filters.outputs * filters.taps > pixels;
  const int64_t panels = filters.groups * layer.panels();
  const int64_t least = is_by_columns ? ceil_div(std::min(wanted, 2 * threads), panels)
                                      : std::max(std::min(wanted, pixels / kAmplePixels),
                                                 ceil_div(threads, filters.is_depthwise ? 1 : panels));
  const Boxes boxes(layer.geometry.out, max_pixels, std::min(least, ceil_div(pixels, kTileRows)),
                    is_by_columns ? 1 : std::min(threads, least));

  // Narrow blocks read the input more often, so they are only for a thread that would have little else to do.
  const int64_t needed = ceil_div(threads == 1 ? 1 : 2 * threads, boxes.count());
  int64_t parts = std::min(ceil_div(wanted, boxes.count()), std::max(panels / 4, needed));
  if (is_by_columns) parts = round_up(parts, threads);
  const int64_t width = std::min(most, layer.max_panels(boxes.max_pixels(), is_staged));
  layer.cut(boxes.max_pixels(), round_up(ceil_div(layer.panels(), width), ceil_div(parts, filters.groups)));
  return {threads, boxes, std::min(layer.blocks(), parts), is_by_columns};
}

template <class T> struct Worker {
  BoxRunner<T> runner;
  int64_t box = -1;
};

template <class T> bool convolve_in(Call call, const ConvProduct& product, const gemm::Stages& stages) {
  Layer<T> layer(call, product, stages);
  const tops_operand& x = product.input();
  const gemm::Rows rows = pixel_rows(x);
  const Tasks tasks = cut_into_tasks(call, layer, !layer.can_read(x));
  const int64_t boxes = tasks.boxes.count();
  const int64_t repeats = layer.layout.is_depthwise ? layer.layout.multiplier : 1;
  if (layer.can_read(x)) {
    layer.read_in_place(x);
  } else if (const int64_t span = layer.geometry.max_input_span(tasks.boxes.largest());
             repeats == 1 && span / 3 <= rows.count() / boxes) {
    layer.read_staged(rows, span);
  } else {
    // The boxes would copy the same pixels many times over.
    const int64_t multiple = layer.layout.is_depthwise ? Vec<T>::kLanes : 1;
    layer.read_in_place(*channels_last_copy(call, x, kDtypeOf<T>, multiple, repeats).operand());
  }

  StealingLoop loop(call, tasks.threads, [&](Scratch& scratch) { return Worker<T>{{layer, scratch}}; });
  return loop.run(boxes * tasks.parts, [&](Worker<T>& worker, int64_t task) {
    const int64_t box = tasks.is_by_columns ? task % boxes : task / tasks.parts;
    const int64_t part = tasks.is_by_columns ? task / boxes : task % tasks.parts;
    if (std::exchange(worker.box, box) != box) worker.runner.open(tasks.boxes[box]);
    const auto start = [&](int64_t n) { return n * layer.blocks() / tasks.parts; };
    for (int64_t block = start(part); block < start(part + 1); ++block) worker.runner.run(block);
    return worker.runner.is_exact();
  });
}

}  // namespace

bool convolve(Call call, const ConvProduct& product, tops_dtype compute, const gemm::Stages& stages) {
  if (suits_planar(product, compute)) return convolve_planar(call, product, compute, stages);
  return (compute == TOPS_FLOAT64 ? convolve_in<double> : convolve_in<float>)(call, product, stages);
}

}  // namespace tops::cpu::conv

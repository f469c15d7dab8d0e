#include "backends/cpu/conv/stack.h"

#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/layer.h"
#include "backends/cpu/conv/planar.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;
using Products = std::span<const ConvProduct>;
template <class T> using PerLayer = std::array<T, kMaxStacked>;

constexpr int kRowAxis = 2;

int64_t height_of(const ConvProduct& product) { return product.windows.positions[0]; }
int64_t width_of(const ConvProduct& product) { return product.windows.positions[1]; }
int64_t pitch_of(const ConvProduct& product) { return round_up(product.out().shape[1], Vec<float>::kLanes); }

FilterLayout layout_of(const ConvProduct& product) {
  return {*product.operands[kWeight], product.groups, kFeatures, TOPS_FLOAT32};
}

// The most rows of each result that so many rows of the last one need.
PerLayer<int64_t> rows_needed(Products products, int64_t rows) {
  PerLayer<int64_t> needed = {};
  for (size_t n = products.size(); n-- > 0;) {
    const Windows& windows = products[n].windows;
    needed[n] = rows;
    rows = rows == 0 ? 0 : std::min((rows - 1) * windows.stride[0] + windows.span(0), windows.image[0]);
  }
  return needed;
}

// Of a thread's buffers, for bands of so many rows.
double buffer_bytes(Products products, int64_t rows) {
  const PerLayer<int64_t> needed = rows_needed(products, rows);
  double bytes = 0;
  for (size_t n = 0; n + 1 < products.size(); ++n)
    bytes +=
        static_cast<double>(needed[n] * width_of(products[n])) * static_cast<double>(pitch_of(products[n]));
  return bytes * sizeof(float);
}

// Each band reads all the filters again, so it must have a few tiles.
int64_t band_rows(Products products) {
  constexpr double kCachedBytes = 256 << 10;
  constexpr int64_t kMinPixels = 6 * int64_t{kTileRows};
  constexpr int64_t kMaxPixels = 1024;
  const int64_t width = width_of(products.back());
  int64_t rows = ceil_div(kMinPixels, width);
  const int64_t most = std::min(kMaxPixels / width, height_of(products.back()));
  while (rows < most && buffer_bytes(products, rows + 1) <= kCachedBytes) ++rows;
  return std::min(rows, height_of(products.back()));
}

// For so many whole samples, and so many more rows of the last result.
double terms_of(Products products, int64_t samples, int64_t rows) {
  const PerLayer<int64_t> needed = rows_needed(products, rows);
  double terms = 0;
  for (size_t n = 0; n < products.size(); ++n) {
    const int64_t pixels = (samples * height_of(products[n]) + needed[n]) * width_of(products[n]);
    terms += static_cast<double>(pixels) * layout_of(products[n]).cost();
  }
  return terms;
}

// Some rows of one sample of a result that only the next layer reads.
struct LineBuffer {
  Strided<float> pixels = {};
  Range held;  // in pixels, numbered through the batch
};

class Worker {
 public:
  Worker(std::span<Layer<float>* const> layers, Products products, Scratch& scratch) : layers_(layers) {
    for (size_t n = 0; n < layers.size(); ++n) {
      runners_[n] = scratch.make<BoxRunner<float>>(*layers[n], scratch);
      if (n + 1 == layers.size()) break;
      const int64_t pitch = pitch_of(products[n]);
      buffers_[n].pixels = {scratch.take<float>(layers[n]->max_pixels * pitch), pitch};
    }
  }

  // As `convolve` returns, for all its bands so far.
  bool run(const Box& band) {
    const size_t last = layers_.size() - 1;
    open(last, band);
    for (int64_t block = 0; block < layers_[last]->blocks(); ++block) runners_[last]->run(block);
    return std::all_of(runners_.begin(), runners_.begin() + layers_.size(),
                       [](const BoxRunner<float>* runner) { return runner->is_exact(); });
  }

 private:
  void open(size_t n, const Box& box) {
    if (n == 0) return runners_[0]->open(box);
    fill(n - 1, layers_[n]->geometry.input_box(box));
    runners_[n]->open(box, buffers_[n - 1].pixels.data, buffers_[n - 1].held.first);
  }

  // The rows that the band before has left are moved to the front, and only the rest are computed.
  void fill(size_t n, Box box) {
    if (box[kRowAxis].count == 0) return;
    const Layer<float>& layer = *layers_[n];
    const int64_t width = layer.geometry.out[3];
    box[3] = {0, width};
    const Range wanted = span_of(box, layer.geometry.out);
    auto& [pixels, held] = buffers_[n];
    const int64_t kept =
        wanted.first < held.first ? 0 : std::clamp<int64_t>(held.end() - wanted.first, 0, wanted.count);
    if (kept > 0)
      std::memmove(pixels.data, pixels.row(wanted.first - held.first),
                   kept * pixels.row_stride * sizeof(float));
    held = wanted;
    if (kept == wanted.count) return;
    box[kRowAxis] = {box[kRowAxis].first + kept / width, box[kRowAxis].count - kept / width};
    open(n, box);
    for (int64_t block = 0; block < layer.blocks(); ++block) runners_[n]->run_into(block, pixels.at(kept, 0));
  }

  std::span<Layer<float>* const> layers_;
  PerLayer<BoxRunner<float>*> runners_ = {};
  PerLayer<LineBuffer> buffers_ = {};
};

}  // namespace

// A thread's first band computes rows that its neighbour computes too, and no band is shared out by columns.
// That is weighed against sending the results between the layers through the shared cache.
bool suits_stack(Call call, Products products) {
  constexpr double kTermsPerElement = 16;
  constexpr double kMaxBufferBytes = 4 << 20;
  double elements = 0;
  for (const ConvProduct& product : products) {
    const FilterLayout layout = layout_of(product);
    if (layout.is_depthwise && layout.multiplier > 1) return false;
    if (suits_planar(product, TOPS_FLOAT32)) return false;
    if (&product != &products.back()) elements += static_cast<double>(element_count(shape_of(product.out())));
  }
  const int64_t samples = products[0].out().shape[0];
  const int64_t height = height_of(products.back());
  if (height * width_of(products.back()) < 4 * kTileRows ||
      buffer_bytes(products, band_rows(products)) > kMaxBufferBytes)
    return false;
  const double terms = terms_of(products, samples, 0);
  const int64_t threads = useful_threads(call, terms);
  const int64_t rows = ceil_div(samples * height, threads);
  return terms_of(products, rows / height, rows % height) * static_cast<double>(threads) <
         terms + kTermsPerElement * elements;
}

bool convolve_stack(Call call, Products products, std::span<const gemm::Stages> stages) {
  const int64_t threads = useful_threads(call, terms_of(products, products[0].out().shape[0], 0));
  const Axes extents = extents_of(products.back().out());
  // There are at least as many bands as samples, so that none has rows of two.
  const int64_t least = std::min(std::max(threads, extents[0]), extents[0] * extents[kRowAxis]);
  const Boxes bands(extents, band_rows(products) * extents[3], least, threads);
  const PerLayer<int64_t> rows = rows_needed(products, bands.largest()[kRowAxis]);

  const tops_operand& x = products[0].input();
  const gemm::Rows x_rows = pixel_rows(x);
  PerLayer<Layer<float>*> all = {};
  for (size_t n = 0; n < products.size(); ++n) {
    Layer<float>& layer = *(all[n] = Scratch(call).make<Layer<float>>(call, products[n], stages[n]));
    const int64_t pixels = rows[n] * width_of(products[n]);
    const bool is_staged = n == 0 && !layer.can_read(x);
    layer.cut(pixels,
              ceil_div(layer.panels(), layer.max_panels(pixels, is_staged && layer.layout.is_depthwise)));
    if (n > 0) {
      layer.read_given(pitch_of(products[n - 1]));
    } else if (is_staged) {
      layer.read_staged(x_rows, layer.geometry.max_input_span({1, 1, rows[0], width_of(products[0])}));
    } else {
      layer.read_in_place(x);
    }
  }

  const std::span layers = std::span(all).first(products.size());
  StealingLoop loop(call, threads, [&](Scratch& scratch) { return Worker(layers, products, scratch); });
  return loop.run(bands.count(), [&](Worker& worker, int64_t band) { return worker.run(bands[band]); });
}

}  // namespace tops::cpu::conv

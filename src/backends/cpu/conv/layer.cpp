#include "backends/cpu/conv/layer.h"

#include "backends/cpu/conv/channels_last.h"

namespace tops::cpu::conv {

template <class T>
Layer<T>::Layer(Call call, const ConvProduct& product, const gemm::Stages& stages)
    : geometry(call, product),
      layout(*product.operands[ConvProduct::kWeight], product.groups, product.result, kDtypeOf<T>),
      filters(static_cast<const T*>(pack_filters(call, product, layout, kDtypeOf<T>))),
      out(pixel_rows(product.out())),
      epilogue(call, out, stages),
      chains(Split::into(ceil_div(std::max<int64_t>(layout.terms(), 1), kChainTerms), layout.terms())) {}

template <class T> bool Layer<T>::can_read(const tops_operand& x) const {
  if (element_count(shape_of(x)) == 0) return true;
  return is_channels_last(x, kDtypeOf<T>) &&
         (!layout.is_depthwise || (x.shape[1] % Vec<T>::kLanes == 0 && layout.multiplier == 1));
}

template <class T> int64_t Layer<T>::max_panels(int64_t pixels, bool is_staged) const {
  constexpr int64_t kFilterBytes = 128 << 10;  // for one chain
  constexpr int64_t kSumsBytes = 96 << 10;
  constexpr int64_t kRowBytes = 1024;
  int64_t bytes = std::min(kFilterBytes / chains.size, kRowBytes);
  if (chains.count() > 1 || is_staged) bytes = std::min(bytes, kSumsBytes / pixels);
  return std::max<int64_t>(bytes / gemm::kPanelRowBytes, 1);
}

template <class T> void Layer<T>::cut(int64_t pixels_in_box, int64_t blocks) {
  max_pixels = pixels_in_box;
  blocks_in_group = std::min(blocks, panels());
  max_columns = ceil_div(panels(), blocks_in_group) * layout.panel_columns;
}

// An empty x may have no address, and is never read.
template <class T> void Layer<T>::read_in_place(const tops_operand& x) {
  const bool is_empty = element_count(shape_of(x)) == 0;
  input = is_empty ? filters : reinterpret_cast<const T*>(address_of(x));
  if (!is_empty) steps = steps_of(x);
}

template <class T> void Layer<T>::read_staged(const gemm::Rows& x, int64_t pixels) {
  staged = &x;
  max_staged = pixels;
  read_given(layout.is_depthwise ? max_columns : layout.channels);
}

template <class T> void Layer<T>::read_given(int64_t pitch) { steps = dense_steps(geometry.in, pitch); }

template <class T>
BoxRunner<T>::BoxRunner(const Layer<T>& layer, Scratch& scratch)
    : layer_(&layer),
      regions_(layer.geometry, layer.steps, layer.layout, layer.max_pixels, scratch),
      segments_(scratch.take<Segment>(layer.chains.size)),
      input_(layer.input) {
  const int64_t stride = gemm::padded_stride<T>(layer.max_columns);
  sums_ = {scratch.take<T>(layer.max_pixels * stride), stride};
  if (!layer.epilogue.is_direct()) values_ = {scratch.take<T>(layer.max_pixels * stride), stride};
  if (layer.staged != nullptr) stage_ = scratch.take<T>(layer.max_staged * layer.steps[3]);
  const Geometry& geometry = layer.geometry;
  if (geometry.out[3] > kTileRows)
    tile_step_ = kTileRows * std::min(geometry.advance[3], geometry.in[3]) * layer.steps[3];
}

template <class T> void BoxRunner<T>::open(const Box& box) {
  if (layer_->staged != nullptr) read_ = span_of(layer_->geometry.input_box(box), layer_->geometry.in);
  staged_channels_ = {};
  list(box, read_.first);
}

template <class T> void BoxRunner<T>::open(const Box& box, const T* pixels, int64_t first_pixel) {
  input_ = pixels;
  list(box, first_pixel);
}

template <class T> void BoxRunner<T>::list(const Box& box, int64_t first_pixel) {
  results_ = span_of(box, layer_->geometry.out);
  regions_.list(box, first_pixel * layer_->steps[3]);
  tiles_ = 0;
  for (const Regions::Region& region : regions_.all()) tiles_ += ceil_div(region.results.count, kTileRows);
}

template <class T> void BoxRunner<T>::run(int64_t block) {
  const Block at = block_at(block);
  compute(block, at, layer_->epilogue.open(results_, at.in_output, values_));
  layer_->epilogue.close(results_, at.in_output, values_);
}

template <class T> void BoxRunner<T>::run_into(int64_t block, Strided<T> pixels) {
  const Block at = block_at(block);
  compute(block, at, {pixels.data, pixels.row_stride, results_.first * pixels.row_stride});
  layer_->epilogue.close_in_place(results_, at.in_output, pixels.at(0, at.in_output.first));
}

template <class T> typename BoxRunner<T>::Block BoxRunner<T>::block_at(int64_t index) const {
  const int64_t group = index / layer_->blocks_in_group;
  const int64_t block = index % layer_->blocks_in_group;
  const auto start = [&](int64_t n) {
    return std::min(n * layer_->panels() / layer_->blocks_in_group * kPanelColumns<T>,
                    layer_->layout.outputs);
  };
  const Range columns = {start(block), start(block + 1) - start(block)};
  return {group, columns, {group * layer_->layout.outputs + columns.first, columns.count}};
}

// The first channel that a block reads.
template <class T> const T* BoxRunner<T>::input_of(const Block& block) {
  const FilterLayout& layout = layer_->layout;
  const Range channels =
      layout.is_depthwise ? block.columns : Range{block.group * layout.channels, layout.channels};
  if (layer_->staged == nullptr) return input_ + channels.first;
  if (std::exchange(staged_channels_, channels) != channels)
    layer_->staged->read(read_, channels, kDtypeOf<T>, stage_, layer_->steps[3]);
  return stage_;
}

template <class T>
void BoxRunner<T>::compute(int64_t index, const Block& block,
                           const typename gemm::Epilogue<T>::Target& target) {
  const Layer<T>& layer = *layer_;
  const auto filters_of = [&](const Block& at) {
    return layer.filters + layer.layout.offset(at.group, at.columns.first);
  };
  const int64_t count = std::max<int64_t>(layer.chains.count(), 1);
  const Kind lanewise = layer.layout.is_slim() ? Kind::Slim : Kind::Depthwise;
  Pass<T> pass = {.kind = layer.layout.is_depthwise ? lanewise : Kind::Dense,
                  .group_size = layer.layout.channels,
                  .x = input_of(block),
                  .offsets = regions_.offsets(),
                  .filters = filters_of(block),
                  .panel_size = kPanelColumns<T> * layer.layout.terms(),
                  .sums = sums_,
                  .target = target,
                  .numbers = regions_.numbers(),
                  .first_column = block.in_output.first};
  pass.next_filters.step = ceil_div(2 * gemm::kPanelRowBytes, tiles_);
  pass.share = pass.next_filters.step * (layer.chains.size / 2);
  for (int64_t chain = 0; chain < count; ++chain) {
    const bool is_last = chain + 1 == count;
    pass.next_filters.address =
        is_last ? reinterpret_cast<uintptr_t>(filters_of(block_at((index + 1) % layer.blocks())))
                : reinterpret_cast<uintptr_t>(pass.filters) +
                      layer.chains[chain + 1].first * gemm::kPanelRowBytes;
    pass.accumulates = chain > 0;
    pass.epilogue = is_last ? &layer.epilogue : nullptr;
    for (const Regions::Region& region : regions_.all()) {
      pass.segments = {segments_,
                       static_cast<size_t>(regions_.segments(region, layer.chains[chain], segments_))};
      if (pass.segments.empty() && chain > 0 && !is_last) continue;
      aim_at_input(pass, ceil_div(block.columns.count, kPanelColumns<T>));
      run_pass(pass, region.results, block.columns.count);
    }
  }
  is_exact_ &= pass.is_exact;
}

// The next tile is usually just along the row. Of what it reads, the furthest tap's pixels are the new ones.
// This pays only where the input comes from memory, and there is little work for each of its elements.
template <class T> void BoxRunner<T>::aim_at_input(Pass<T>& pass, int64_t panels) const {
  constexpr int64_t kFewPanels = 4;
  const bool is_light = layer_->layout.is_depthwise || layer_->layout.taps * layer_->panels() <= kFewPanels;
  if (!is_light || layer_->input == nullptr || pass.segments.empty()) return;
  // A transpose's taps go backwards.
  const Segment& last = pass.segments.front().offset > pass.segments.back().offset ? pass.segments.front()
                                                                                   : pass.segments.back();
  const int64_t count = std::min(last.count, layer_->layout.channels);
  pass.next_lines = ceil_div(count * int64_t{sizeof(T)}, panels * kCacheLine);
  pass.next_input = (tile_step_ + last.offset + last.count - count) * int64_t{sizeof(T)};
}

template struct Layer<float>;
template struct Layer<double>;
template class BoxRunner<float>;
template class BoxRunner<double>;

}  // namespace tops::cpu::conv

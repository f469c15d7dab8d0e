// A convolution as an indirect GEMM: a row of the left operand is the terms of one result, which are read
// where they lie in a channels-last image.
//
// A box of results goes through one block of output channels after another. For each block, the terms are
// summed a chain at a time. That part of the filters stays in the second-level cache while every tile meets
// it, and the next part is prefetched meanwhile.
#pragma once

#include "backends/cpu/conv/filters.h"
#include "backends/cpu/conv/micro_kernels.h"

namespace tops::cpu::conv {

// What all threads share of a product whose result is the features or the image. Only the chains affect its
// bits.
template <class T> struct Layer {
  Layer(Call call, const ConvProduct& product, const gemm::Stages& stages);
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  int64_t panels() const { return ceil_div(layout.outputs, layout.panel_columns); }
  int64_t blocks() const { return layout.groups * blocks_in_group; }
  // Whether the micro-kernels can read x where it is.
  bool can_read(const tops_operand& x) const;
  // The most panels in a block whose filters, and whose sums for so many pixels, suit the cache.
  int64_t max_panels(int64_t pixels, bool is_staged) const;

  // A driver calls `cut`, and then one of the others.
  void cut(int64_t pixels_in_box, int64_t blocks);
  void read_in_place(const tops_operand& x);
  // Each box copies the pixels that it reads, which are at most so many.
  void read_staged(const gemm::Rows& x, int64_t pixels);
  // Each box is given a buffer of pixels in row-major order.
  void read_given(int64_t pitch);

  Geometry geometry;
  FilterLayout layout;
  const T* filters;
  gemm::Rows out;
  gemm::Epilogue<T> epilogue;
  Split chains;

  int64_t max_pixels = 0;
  int64_t blocks_in_group = 1;
  int64_t max_columns = 0;  // of a block
  const T* input = nullptr;
  Axes steps = {};
  const gemm::Rows* staged = nullptr;
  int64_t max_staged = 0;
};

// One thread's work on a layer.
template <class T> class BoxRunner {
 public:
  BoxRunner(const Layer<T>& layer, Scratch& scratch);

  void open(const Box& box);
  // For a layer that is given its input: `pixels` starts with the one of that number.
  void open(const Box& box, const T* pixels, int64_t first_pixel);

  void run(int64_t block);
  // Leaves the values in a buffer that starts with the box's first pixel, and not in the output.
  void run_into(int64_t block, Strided<T> pixels);

  // As the epilogue says, of all blocks so far.
  bool is_exact() const { return is_exact_; }

 private:
  struct Block {
    int64_t group;
    Range columns;
    Range in_output;
  };

  void list(const Box& box, int64_t first_pixel);
  Block block_at(int64_t index) const;
  const T* input_of(const Block& block);
  void compute(int64_t index, const Block& block, const typename gemm::Epilogue<T>::Target& target);
  void aim_at_input(Pass<T>& pass, int64_t panels) const;

  const Layer<T>* layer_;
  Regions regions_;
  Segment* segments_;
  Strided<T> sums_ = {};    // a row for each result as the regions list them
  Strided<T> values_ = {};  // a row for each result in row-major order
  T* stage_ = nullptr;
  const T* input_ = nullptr;
  Range results_;
  Range read_;  // the pixels that are staged
  Range staged_channels_;
  int64_t tiles_ = 0;
  int64_t tile_step_ = 0;  // in the input, from one tile to the next along a row
  bool is_exact_ = true;
};

}  // namespace tops::cpu::conv

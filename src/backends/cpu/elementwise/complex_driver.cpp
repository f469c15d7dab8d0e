#include "backends/cpu/elementwise/complex_driver.h"

#include <cstdlib>
#include <utility>

#include "backends/cpu/elementwise/tiling.h"
#include "backends/cpu/simd/gather.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

constexpr int kMaxOperands = ComplexCall::kMaxArguments + 1;
constexpr int64_t kTileBytes = 4096;
constexpr int64_t kUnstagedTile = 16384;  // elements; with no buffer, a tile is only a unit of work
constexpr int64_t kTransposedRows = 16;

// A tile in the loop's type, or in the other complex type.
struct alignas(kCacheLine) Tile {
  std::array<std::byte, kTileBytes> bytes;
};

template <int Size> void move_elements(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* target = to.data + row * to.row_stride * Size;
    const std::byte* source = from.data + row * from.row_stride * Size;
    if (to.col_stride == 1 && from.col_stride == 1 && cols >= kTransposedRows) {
      copy_bytes(target, source, cols * Size);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t col = 0; col < cols; ++col)
      std::memcpy(target + col * to.col_stride * Size, source + col * from.col_stride * Size, Size);
  }
}

// Between matrices of one complex type.
void move(Matrix to, Matrix from, int64_t rows, int64_t cols) {
  const auto addresses = reinterpret_cast<uintptr_t>(to.data) | reinterpret_cast<uintptr_t>(from.data);
  if (to.dtype == TOPS_COMPLEX64 && addresses % sizeof(uint64_t) == 0) {
    to.dtype = from.dtype = TOPS_UINT64;  // which has vector code for transposes and strides
    return transfer(to, from, rows, cols);
  }
  if (cols < 4 && rows > cols) return move(to.transposed(), from.transposed(), cols, rows);
  (to.dtype == TOPS_COMPLEX64 ? move_elements<8> : move_elements<16>)(to, from, rows, cols);
}

template <class T> void add_imaginary_zeros(std::byte* to, const std::byte* from, int64_t count) {
  constexpr int kLanes = Vec<T>::kLanes;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec<T> real = load(reinterpret_cast<const T*>(from) + i);
    store(reinterpret_cast<T*>(to) + 2 * i, shuffle<Zip<0>>(real, Vec<T>(0)));
    store(reinterpret_cast<T*>(to) + 2 * i + kLanes, shuffle<Zip<1>>(real, Vec<T>(0)));
  }
}

void stage(Tile& tile, tops_dtype type, Matrix from, int64_t rows, int64_t cols) {
  std::byte* to = tile.bytes.data();
  if (from.dtype == type) return move(row_major(to, type, cols), from, rows, cols);
  Tile between;
  std::byte* own = between.bytes.data();
  if (is_complex(from.dtype)) {
    move(row_major(own, from.dtype, cols), from, rows, cols);
    return convert(to, part_type(type), own, part_type(from.dtype), 2 * rows * cols);
  }
  transfer(row_major(own, part_type(type), cols), from, rows, cols);
  (type == TOPS_COMPLEX64 ? add_imaginary_zeros<float> : add_imaginary_zeros<double>)(to, own, rows * cols);
}

void unstage(Matrix to, Tile& tile, tops_dtype type, int64_t rows, int64_t cols) {
  std::byte* from = tile.bytes.data();
  if (!is_complex(to.dtype)) {
    const int64_t step = is_complex(type) ? 2 : 1;
    return transfer(to, {from, part_type(type), step * cols, step}, rows, cols);
  }
  Tile between;
  if (to.dtype != type) {
    convert(between.bytes.data(), part_type(to.dtype), from, part_type(type), 2 * rows * cols);
    from = between.bytes.data();
  }
  move(to, row_major(from, to.dtype, cols), rows, cols);
}

// The two innermost axes are cut into tiles. The output is operand 0.
class Tiles {
 public:
  Tiles(const Loop& loop, const ComplexCall& operands)
      : loop_(loop), outer_(shape_of(operands.output)), count_(loop.input_count + 1) {
    int element_bytes = 0;
    for (int n = 0; n < count_; ++n) {
      const tops_operand& x = n == 0 ? operands.output : *operands.inputs()[n - 1];
      outer_.add_operand(broadcast_strides(x, operands.output.rank));
      corners_[n] = {address_of(x), x.dtype, 0, 0};
      element_bytes += contiguous_count(x) == 1 ? 0 : dtype_size(x.dtype);
      in_place_ = in_place_ || (n != 0 && corners_[n].data == corners_[0].data);
    }
    bytes_ = bytes_of(outer_.count(), element_bytes);
    outer_.sort_by(0);
    outer_.merge();
    outer_.pad_to(2);
    const bool transposes = bring_in_dense_axis();
    const int last = outer_.rank() - 1;
    rows_ = outer_.extent(last - 1);
    cols_ = outer_.extent(last);
    for (int n = 0; n < count_; ++n) {
      corners_[n].row_stride = outer_.stride(n, last - 1);
      corners_[n].col_stride = outer_.stride(n, last);
    }
    outer_.drop_innermost(2);
    choose_size(transposes);
  }

  int64_t count() const { return outer_.count() * down_ * across_; }
  int64_t bytes() const { return bytes_; }

  void run(int64_t begin, int64_t end) const {
    std::array<Tile, kMaxOperands> tiles;
    std::array<const std::byte*, kMaxOperands> repeated = {};
    const tiling::ContiguousRunner runner(loop_, uncached_, in_place_);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t band = index / across_;
      const LoopNest::Offsets offsets = outer_.offsets(band / down_);
      const int64_t row = band % down_ * tile_rows_;
      const int64_t col = index % across_ * tile_cols_;
      const int64_t rows = std::min(tile_rows_, rows_ - row);
      const int64_t cols = std::min(tile_cols_, cols_ - col);
      const auto memory = [&](int n) {
        Matrix corner = corners_[n].at(row, col);
        corner.data += offsets[n] * dtype_size(corner.dtype);
        return corner;
      };
      LoopArgs args;
      args.attrs = nullptr;
      for (int n = 1; n < count_; ++n) {
        const Matrix from = memory(n);
        args.inputs[n - 1] = is_direct(n) ? from.data : tiles[n].bytes.data();
        args.steps[n - 1] = is_repeated(n) ? 0 : 1;
        if (!is_repeated(n)) {
          if (!is_direct(n)) stage(tiles[n], loop_.input_type, from, rows, cols);
        } else if (std::exchange(repeated[n], from.data) != from.data) {
          repeat(tiles[n], from);
        }
      }
      args.output = is_direct(0) ? memory(0).data : tiles[0].bytes.data();
      runner.run(args, rows * cols);
      if (!is_direct(0)) unstage(memory(0), tiles[0], loop_.output_type, rows, cols);
    }
    if (uncached_ != 0) finish_streaming();
  }

 private:
  // If an input is denser along another axis than the output is, that becomes the axis of the rows.
  bool bring_in_dense_axis() {
    const int last = outer_.rank() - 1;
    for (int n = 1; n < count_; ++n) {
      for (int axis = 0; axis < last && std::abs(outer_.stride(n, last)) > 1; ++axis) {
        if (std::abs(outer_.stride(n, axis)) != 1 || outer_.extent(axis) == 1) continue;
        outer_.move_axis(axis, last - 1);
        return true;
      }
    }
    return false;
  }

  void choose_size(bool transposes) {
    const int64_t capacity = kTileBytes / dtype_size(loop_.input_type);
    tile_cols_ = std::min(cols_, transposes ? capacity / std::min(rows_, kTransposedRows) : capacity);
    tile_rows_ = transposes || cols_ < 2 * kBlock ? std::min(rows_, capacity / tile_cols_) : 1;
    bool stages = false;
    for (int n = 0; n < count_; ++n) stages = stages || !(is_direct(n) || is_repeated(n));
    if (!stages && tile_rows_ == 1) tile_cols_ = std::min(cols_, kUnstagedTile);
    down_ = ceil_div(rows_, tile_rows_);
    across_ = ceil_div(cols_, tile_cols_);
    // Streaming stores start on a cache line, which only whole elements may lead up to.
    const bool streams = bytes_ >= kUncachedBytes && is_direct(0) &&
                         reinterpret_cast<uintptr_t>(corners_[0].data) % dtype_size(corners_[0].dtype) == 0;
    for (int n = 0; n < count_ && streams; ++n) uncached_ |= is_direct(n) ? 1U << n : 0;
  }

  // Whether an input has one value in each tile.
  bool is_repeated(int n) const {
    return n != 0 && corners_[n].col_stride == 0 && (tile_rows_ == 1 || corners_[n].row_stride == 0);
  }

  bool is_direct(int n) const {
    const Matrix& x = corners_[n];
    return x.dtype == (n == 0 ? loop_.output_type : loop_.input_type) && !is_repeated(n) &&
           (x.col_stride == 1 || cols_ == 1) &&
           (tile_rows_ == 1 || (x.row_stride == cols_ && tile_cols_ == cols_));
  }

  void repeat(Tile& tile, Matrix element) const {
    stage(tile, loop_.input_type, element, 1, 1);
    const Matrix first = {tile.bytes.data(), loop_.input_type, 0, 0};
    move(row_major(first.data, first.dtype, 0).at(0, 1), first, 1, kBlock - 1);
  }

  const Loop& loop_;
  LoopNest outer_;
  int count_;
  std::array<Matrix, kMaxOperands> corners_;
  int64_t bytes_;
  int64_t rows_;
  int64_t cols_;
  int64_t tile_rows_ = 1;
  int64_t tile_cols_ = 1;
  int64_t down_ = 1;
  int64_t across_ = 1;
  unsigned uncached_ = 0;
  bool in_place_ = false;
};

}  // namespace

void run_complex_loop(Call call, const Loop& loop, const ComplexCall& operands) {
  // The ordinary driver's fast path serves, unless a number has to be repeated.
  const auto is_whole = [&, count = contiguous_count(operands.output)](const tops_operand* x) {
    return x->dtype == loop.input_type && contiguous_count(*x) == count;
  };
  if (std::ranges::all_of(operands.inputs(), is_whole) &&
      tiling::run_unplanned(call, loop, operands.inputs(), operands.output, nullptr))
    return;
  if (element_count(shape_of(operands.output)) == 0) return;
  const Tiles tiles(loop, operands);
  parallel_ranges(call, tiles.count(), tiling::weighed(loop.is_costly, tiles.bytes()),
                  [&](int64_t begin, int64_t end, int) { tiles.run(begin, end); });
}

}  // namespace tops::cpu

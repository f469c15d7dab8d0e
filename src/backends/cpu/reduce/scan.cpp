// cumulative_sum and cumulative_prod. A line is the elements along the scanned axis. Each lane walks one
// line, or a piece of one, from start to end; lines that are contiguous are transposed into a tile first. A
// long line is scanned in three steps, so that threads can share it: total each piece, scan the totals, and
// scan each piece from its starting value.
#include "ops/reduce/geometry/scan.h"
#include "backends/common/general_calls.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/reduce/inner_loops.h"
#include "base/checked.h"
#include "layout/lines.h"
// These need the primitives.
#include "formula/running_product.h"
#include "formula/statistics.h"

namespace tops::cpu {
namespace {

constexpr int64_t kPiece = 4096 + 16;  // not a power of two, at which pieces would share the cache's sets
constexpr int64_t kTile = 4096;        // elements
constexpr int64_t kMaxLanes = 512;
constexpr int64_t kTransposedLanes = 32;

enum OperandIndex { kX, kOut, kState };

struct ScanLoops {
  tops_dtype type;
  void (*start)(Totals sums, int64_t lanes);
  // Replaces each row of the tile with the results so far.
  void (*advance)(std::byte* tile, int64_t rows, int64_t lanes, Totals sums);
  // An exclusive scan: replaces each row of totals with the sums of the rows before it.
  void (*scan_totals)(Totals totals, int64_t rows, int64_t lanes);
  int sums;
};

template <class M, class Lane>
[[gnu::flatten]] void advance(std::byte* tile, int64_t rows, int64_t lanes, Totals totals) {
  using V = Vec<Lane>;
  for (int64_t i = 0; i < lanes; i += V::kLanes) {
    formula::Sums<V> sums = load_sums<M, V>(totals, i);
    for (Lane *at = reinterpret_cast<Lane*>(tile) + i, *end = at + rows * lanes; at != end; at += lanes) {
      sums = M::step(sums, load(at), V(0), formula::Slice<V>{});
      store(at, M::finish(sums, formula::Slice<V>{}));
    }
    store_sums<M>(totals, i, sums);
  }
}

template <class M, class Lane> void scan_totals(Totals totals, int64_t rows, int64_t lanes) {
  using V = Vec<Lane>;
  for (int64_t i = 0; i < lanes; i += V::kLanes) {
    formula::Sums<V> before = M::template start<V>();
    for (int64_t at = i; at < rows * lanes; at += lanes) {
      const formula::Sums<V> own = load_sums<M, V>(totals, at);
      store_sums<M>(totals, at, before);
      before = M::merge(before, own);
    }
  }
}

template <class M, class Lane>
constexpr ScanLoops kScanLoops = {kDtypeOf<Lane>, detail::start<M, Vec<Lane>>, advance<M, Lane>,
                                  scan_totals<M, Lane>, M::kSums};

// Along whichever axis of `to` is denser.
void write_lines(Matrix to, Matrix tile, int64_t rows, int64_t lanes) {
  std::abs(to.row_stride) < std::abs(to.col_stride)
      ? transfer(to.transposed(), tile.transposed(), lanes, rows)
      : transfer(to, tile, rows, lanes);
}

class Scan {
 public:
  Scan(Call call, const ScanLoops& loops, const tops_operand& x, const tops_operand& out, int axis)
      : call_(call),
        loops_(loops),
        operands_{&x, &out},
        lines_(shape_of(x), axis, {&x, &out}),
        length_(x.shape[axis]),
        size_(dtype_size(loops.type)) {}

  void run() {
    if (length_ <= kPiece) return pass(0, 1, length_, true);
    const int64_t whole = (length_ - 1) / kPiece;  // all pieces but the last
    const int64_t cells = (whole + 1) * padded_lines();
    state_ = {call_.scratch<std::byte>(loops_.sums * cells * size_), cells * size_};
    if (call_.is_preparing()) return;
    loops_.start(state_, cells);
    pass(0, whole, kPiece, false);
    loops_.scan_totals(state_, whole + 1, padded_lines());
    pass(0, whole, kPiece, true);
    pass(whole, 1, length_ - whole * kPiece, true);
  }

 private:
  int64_t padded_lines() const { return round_up(lines_.count(), kCacheLine / size_); }

  // The pieces and the lines, with the axis that gets the lanes innermost.
  LoopNest nest_of(int64_t pieces) const {
    Dims shape = {pieces};
    std::array<Dims, 2> strides = {Dims{kPiece * lines_.steps[kX]}, Dims{kPiece * lines_.steps[kOut]}};
    for (int axis = 0; axis < lines_.nest.rank(); ++axis) {
      shape.push_back(lines_.nest.extent(axis));
      for (const OperandIndex operand : {kX, kOut})
        strides[operand].push_back(lines_.nest.stride(operand, axis));
    }
    Dims cells = row_major_strides(shape);
    cells[0] = padded_lines();
    LoopNest nest(shape);
    for (const Dims& each : {strides[kX], strides[kOut], cells}) nest.add_operand(each);
    const int longest = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
    if (shape.back() < Vec<float>::kLanes) nest.move_axis(longest, shape.rank() - 1);
    return nest;
  }

  // Writes the results of some pieces of every line, or else their totals.
  void pass(int64_t first_piece, int64_t pieces, int64_t length, bool writes) const {
    const LoopNest nest = nest_of(pieces);
    const int last = nest.rank() - 1;
    const int64_t row = nest.extent(last);
    const int64_t max_lanes =
        std::abs(nest.stride(kX, last)) == 1
            ? kMaxLanes
            : std::clamp(kTile / length / kTransposedLanes * kTransposedLanes, kTransposedLanes, kMaxLanes);
    const int64_t per_row = ceil_div(row, max_lanes);
    const int64_t bytes = bytes_of(nest.count() * length, int64_t{2} * size_);
    const int64_t rows = nest.count() / row;
    // If the rows of lanes are interleaved in memory, a thread takes the same part of each.
    const bool interleaves =
        last > 0 && std::abs(nest.stride(kOut, last - 1)) < std::abs(nest.stride(kOut, last));
    parallel_ranges(call_, rows * per_row, bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t unit = begin; unit < end; ++unit) {
        const int64_t first = (interleaves ? unit / rows : unit % per_row) * max_lanes;
        const LoopNest::Offsets offsets =
            nest.offsets((interleaves ? unit % rows : unit / per_row) * row + first);
        const auto memory = [&](OperandIndex operand) {
          const tops_operand& x = *operands_[operand];
          const Matrix line = {address_of(x) + offsets[operand] * dtype_size(x.dtype), x.dtype,
                               lines_.steps[operand], nest.stride(operand, last)};
          return line.at(first_piece * kPiece, 0);
        };
        Matrix cells = {state_.data, loops_.type, state_.pitch / size_, nest.stride(kState, last)};
        if (cells.data != nullptr) cells.data += (offsets[kState] + first_piece * padded_lines()) * size_;
        walk(memory(kX), memory(kOut), cells, length, std::min(max_lanes, row - first), writes);
      }
    });
  }

  // The matrices have a column for each lane.
  void walk(Matrix from, Matrix to, Matrix cells, int64_t length, int64_t lanes, bool writes) const {
    alignas(kCacheLine) std::array<std::byte, kTile * 8> tile;
    alignas(kCacheLine) std::array<std::byte, 3 * kMaxLanes * 8> held;
    const int64_t padded = round_up(lanes, static_cast<int64_t>(sizeof(Vec<float>)) / size_);
    const int64_t height = std::min(length, kTile / padded);
    if (padded != lanes) std::fill_n(tile.data(), height * padded * size_, std::byte{0});
    const Totals sums = {held.data(), padded * size_};
    const Matrix own = row_major(held.data(), loops_.type, padded);
    const Matrix rows = row_major(tile.data(), loops_.type, padded);
    loops_.start(sums, padded);
    if (cells.data != nullptr) transfer(own, cells, loops_.sums, lanes);
    for (int64_t row = 0; row < length; row += height) {
      const int64_t count = std::min(height, length - row);
      transfer(rows, from.at(row, 0), count, lanes);
      loops_.advance(tile.data(), count, padded, sums);
      if (writes) write_lines(to.at(row, 0), rows, count, lanes);
    }
    if (!writes) transfer(cells, own, loops_.sums, lanes);
  }

  Call call_;
  const ScanLoops& loops_;
  std::array<const tops_operand*, 2> operands_;
  Lines lines_;
  int64_t length_;
  int size_;
  Totals state_;  // for each piece, of each line
};

template <class OfFloats, class OfIntegers, int Initial> void scan(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_dtype type = accumulator_for(x, call.output()->dtype);
  const ScanLoops& loops = type == TOPS_UINT64    ? kScanLoops<OfIntegers, uint64_t>
                           : type == TOPS_FLOAT64 ? kScanLoops<OfFloats, double>
                                                  : kScanLoops<OfFloats, float>;
  View out = scanned_part(call, axis_of(call), Initial);
  if (element_count(out.shape) != 0) Scan(call, loops, x, *out.operand(), axis_of(call)).run();
}

// The gradient of cumulative_prod, for one vector of lines. A forward walk saves the product before each
// tile. A backward walk then recomputes the products within each tile, and writes the gradients.
template <class T> class ProductGradient {
 public:
  using V = Vec<T>;
  using Formula = formula::RunningProduct<V>;
  using Number = typename Formula::Number;
  static constexpr int64_t kRows = 128;

  // The matrices have a column for each lane. `starts` has an element for each tile.
  [[gnu::flatten]] void walk(Matrix to, Matrix x, Matrix g, int64_t length, int64_t lanes, Number* starts) {
    const int64_t tiles = ceil_div(length, kRows);
    starts[0] = Formula::one();
    for (int64_t n = 0; n + 1 < tiles; ++n)
      starts[n + 1] = multiply(starts[n], x.at(n * kRows, 0), kRows, lanes);
    Number owed = Formula::zero();
    for (int64_t n = tiles - 1; n >= 0; --n) {
      const int64_t rows = std::min(kRows, length - n * kRows);
      multiply(starts[n], x.at(n * kRows, 0), rows, lanes);
      transfer(matrix(g_), g.at(n * kRows, 0), rows, lanes);
      for (int64_t row = rows - 1; row >= 0; --row) {
        T* slot = &g_[row * V::kLanes];
        const auto step = Formula::step_back(before_[row], load(&x_[row * V::kLanes]), load(slot), owed);
        store(slot, step.gradient);
        owed = step.owed;
      }
      write_lines(to.at(n * kRows, 0), matrix(g_), rows, lanes);
    }
  }

 private:
  using Tile = std::array<T, kRows * V::kLanes>;

  static Matrix matrix(Tile& tile) { return row_major(tile.data(), kDtypeOf<T>, V::kLanes); }

  // Reads a tile of x, and saves the product before each row. Returns the product after the last.
  Number multiply(Number product, Matrix x, int64_t rows, int64_t lanes) {
    transfer(matrix(x_), x, rows, lanes);
    for (int64_t row = 0; row < rows; ++row) {
      before_[row] = product;
      product = Formula::product(product, formula::scaled(load(&x_[row * V::kLanes])));
    }
    return product;
  }

  Tile x_ = {};
  Tile g_ = {};
  std::array<Number, kRows> before_;
};

template <class T> void product_gradient_in(Call call) {
  using Walker = ProductGradient<T>;
  constexpr int64_t kLanes = Vec<T>::kLanes;
  View reached = gradient_without_initial(call);
  const std::array operands = {call.input_grad(0), call.input(0), reached.operand()};
  const Lines lines(reached.shape, axis_of(call), {operands[0], operands[1], operands[2]});
  const int64_t length = reached.shape[axis_of(call)];
  const int64_t row = lines.nest.extent(lines.inner());
  const int64_t per_row = ceil_div(row, kLanes);
  const int64_t units = lines.count() / row * per_row;
  const int64_t tiles = ceil_div(length, Walker::kRows);
  const int64_t tasks = std::clamp<int64_t>(bytes_of(lines.count() * length, 32) / kMinTaskBytes, 1,
                                            std::min<int64_t>(units, call->threads));
  auto* starts = call.scratch<typename Walker::Number>(tasks * tiles);
  call.parallel_for(tasks, [&](int64_t task, int /*worker*/) {
    Walker walker;
    for (int64_t unit = units * task / tasks; unit < units * (task + 1) / tasks; ++unit) {
      const int64_t first = unit % per_row * kLanes;
      const LoopNest::Offsets offsets = lines.nest.offsets(unit / per_row * row + first);
      const auto memory = [&](int operand) {
        const tops_operand& x = *operands[operand];
        return Matrix{address_of(x) + offsets[operand] * dtype_size(x.dtype), x.dtype, lines.steps[operand],
                      lines.nest.stride(operand, lines.inner())};
      };
      walker.walk(memory(0), memory(1), memory(2), length, std::min(kLanes, row - first),
                  starts + task * tiles);
    }
  });
}

void product_gradient(Call call) {
  (working_float(call) == TOPS_FLOAT64 ? product_gradient_in<double> : product_gradient_in<float>)(call);
}

}  // namespace

void add_scan(KernelList& kernels) {
  using namespace formula;
  static constexpr std::array kKernels = {
      kernel<scan<RunningTotal, Total, 0>>("cumulative_sum"),
      kernel<scan<Product, IntegerProduct, 1>, product_gradient>("cumulative_prod")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu

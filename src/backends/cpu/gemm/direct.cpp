// Vectors run along the rows of the output, and of b, which is the transpose of y. Each element of x is
// broadcast from where it lies.
#include "backends/cpu/gemm/direct.h"

#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/parallel/tasks.h"
#include "layout/axes.h"
#include "layout/broadcast.h"
#include "layout/loop_nest.h"

namespace tops::cpu::gemm {
namespace {

enum OperandIndex { kOut, kX, kB, kBias, kOperands };

// Some columns, at most a panel's, of some rows of several matrices.
template <class T> struct Block {
  std::array<T*, kOperands> data;
  std::array<int64_t, kOperands> matrix_strides;
  std::array<int64_t, kOperands> row_strides;
  int64_t x_step;  // along a row
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t terms;
};

template <class T, int Rows, int Vectors> struct Tile {
  using V = Vec<T>;
  using Sums = RegisterTile<T, Rows, Vectors>;
  static constexpr int64_t kWidth = int64_t{Vectors} * V::kLanes;

  // Rows past the last repeat it.
  [[gnu::flatten]] static void run(const Block<T>& given) {
    const Block<T> block = given;
    const int64_t tail = block.columns - (kWidth - V::kLanes);
    for (int64_t matrix = 0; matrix < block.matrices; ++matrix) {
      const auto row_of = [&](OperandIndex operand, int64_t row) {
        return block.data[operand] + matrix * block.matrix_strides[operand] +
               std::min(row, block.rows - 1) * block.row_strides[operand];
      };
      for (int64_t first = 0; first < block.rows; first += Rows) {
        std::array<const T*, Rows> x;
        TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = row_of(kX, first + r);
        Sums sums;
        if (!kIsReal<T> || block.terms <= RowLayout::kChainWords) {
          add_chain(sums, block, x, row_of(kB, 0), tail, {0, block.terms}, 1);
        } else {
          alignas(kCacheLine) std::array<T, Rows * kWidth> total;
          add_slabs(total.data(), given, x, row_of(kB, 0));
          sums.accumulate(total.data(), kWidth);
        }
        if constexpr (kIsReal<T>) sums.for_each([](V& sum, int, int) { sum = canonical(sum); });
        if (block.data[kBias] != nullptr)
          sums.for_each([&](V& sum, int r, int v) { sum = sum + read(row_of(kBias, first + r), v, tail); });
        sums.for_each([&](V sum, int r, int v) {
          T* to = row_of(kOut, first + r) + v * V::kLanes;
          v + 1 < Vectors ? store(to, sum) : store_first(to, sum, tail);
        });
      }
    }
  }

  TOPS_INLINE static V read(const T* row, int v, int64_t tail) {
    return v + 1 < Vectors ? load(row + v * V::kLanes) : load_first<V>(row + v * V::kLanes, tail);
  }

  TOPS_INLINE static void add_chain(Sums& sums, const Block<T>& block, const std::array<const T*, Rows>& x,
                                    const T* b, int64_t tail, Range terms, int64_t step) {
    for (int64_t k = terms.first; k < terms.end(); k += step) {
      V factors[Vectors];
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) factors[v] = read(b + k * block.row_strides[kB], v, tail);
      sums.for_each([&](V& sum, int r, int v) {
        const V element = x[r][k * block.x_step];
        if constexpr (kIsReal<T>) {
          sum = fma(element, factors[v], sum);
        } else {
          sum = sum + element * factors[v];
        }
      });
    }
  }

  [[gnu::noinline, gnu::flatten]] static void add_slabs(T* total, const Block<T> block,
                                                        const std::array<const T*, Rows> x, const T* b) {
    constexpr int64_t kSlab = RowLayout::kChainWords * V::kLanes;
    alignas(kCacheLine) std::array<std::array<T, Rows * kWidth>, kMaxLevels> pending;
    const int64_t tail = block.columns - (kWidth - V::kLanes);
    for (int64_t slab = 0; slab * kSlab < block.terms; ++slab) {
      const Range terms = Range{0, block.terms}.part(slab * kSlab, kSlab);
      TOPS_ROLLED for (int64_t chain = 0; chain < V::kLanes; ++chain) {
        Sums sums;
        add_chain(sums, block, x, b, tail, {terms.first + chain, terms.count - chain}, V::kLanes);
        sums.write(total, kWidth, chain > 0);
      }
      const bool is_last = terms.end() == block.terms;
      const int level = merge_pending(slab, is_last, [&](int at) {
        for (int64_t n = 0; n < Rows * kWidth; ++n) total[n] += pending[at][n];
      });
      if (!is_last) std::copy_n(total, Rows * kWidth, pending[level].data());
    }
  }

  static constexpr int kMaxLevels = 32;
};

template <class T> void run_block(const Block<T>& block) {
  // One vector needs more rows to hide the latency of its additions.
  if (block.columns <= Vec<T>::kLanes)
    return block.rows > 4 ? Tile<T, 8, 1>::run(block) : Tile<T, 4, 1>::run(block);
  static constexpr auto kWide = []<int... V>(std::integer_sequence<int, V...>) {
    return std::array{Tile<T, 4, V + 2>::run...};
  }
  (std::make_integer_sequence<int, kPanelVectors - 1>());
  kWide[(block.columns - 1) / Vec<T>::kLanes - 1](block);
}

// The operands all have the batch axes of the output, and contiguous rows except for x.
template <class T> void multiply(Call call, std::span<View> views) {
  const int rank = views[kOut].shape.rank() - 2;
  const AxisSet batch = all_axes(rank);
  LoopNest nest(pick(views[kOut].shape, batch));
  Block<T> whole = {};
  whole.terms = views[kX].shape.back();
  // Empty factors are never read, but may have no address to count from.
  if (whole.terms == 0) views[kX] = views[kB] = views[kOut];
  for (size_t n = 0; n < views.size(); ++n) {
    const tops_operand& operand = *views[n].operand();
    const Dims strides = broadcast_strides(operand, operand.rank);
    nest.add_operand(pick(strides, batch));
    whole.data[n] = reinterpret_cast<T*>(address_of(operand));
    whole.row_strides[n] = strides[rank];
  }
  nest.merge();
  nest.pad_to(1);
  const int64_t stack = nest.extent(nest.rank() - 1);
  for (size_t n = 0; n < views.size(); ++n)
    whole.matrix_strides[n] = nest.stride(static_cast<int>(n), nest.rank() - 1);
  whole.x_step = views[kX].strides.back();
  const int64_t height = views[kOut].shape[rank];
  const int64_t width = views[kOut].shape.back();

  // In bytes that could be moved in the time. A task is about a thread's least.
  const int64_t row_cost = (whole.terms / 8 + 2) *
                               round_up(std::min(width, kPanelColumns<T>), Vec<T>::kLanes) *
                               int64_t{sizeof(T)} +
                           64;
  const Split rows = {height, round_up(std::max<int64_t>(kMinTaskBytes / 4 / row_cost, 1), 8)};
  const Split matrices = {stack, std::max<int64_t>(rows.size / round_up(height, 4), 1)};
  const Split columns = {width, kPanelColumns<T>};
  // With many terms a panel of b stays in the cache. With few, it is the output's rows that should be written
  // in order.
  const bool goes_across = whole.terms <= RowLayout::kChainWords / 4;
  const int64_t tiles = rows.count() * columns.count();
  const int64_t bytes =
      bytes_of(nest.count() * round_up(height, 4) * columns.count(), std::min<int64_t>(row_cost, 1 << 14));
  parallel_ranges(call, nest.count() / stack * matrices.count() * tiles, bytes,
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    for (int64_t task = begin; task < end; ++task) {
                      const int64_t tile = task % tiles;
                      const Range down = rows[goes_across ? tile / columns.count() : tile % rows.count()];
                      const Range across =
                          columns[goes_across ? tile % columns.count() : tile / rows.count()];
                      const Range some = matrices[task / tiles % matrices.count()];
                      const LoopNest::Offsets offsets =
                          nest.offsets(task / tiles / matrices.count() * stack + some.first);
                      Block<T> block = whole;
                      for (size_t n = 0; n < views.size(); ++n)
                        block.data[n] += offsets[n] + (n == kB ? 0 : down.first * whole.row_strides[n]) +
                                         (n == kX ? 0 : across.first);
                      block.matrices = some.count;
                      block.rows = down.count;
                      block.columns = across.count;
                      run_block(block);
                    }
                  });
}

bool has_contiguous_rows(const View& matrices) {
  return matrices.strides.back() == 1 || matrices.shape.back() == 1;
}

// Integers of one size have the same products, whatever their signs.
bool can_read_as(View& x, tops_dtype type) {
  const tops_dtype own = x.operand()->dtype;
  return own == type || (is_integer(own) && is_integer(type) && dtype_size(own) == dtype_size(type));
}

// Each matrix is copied once, even if it is broadcast.
View copied(Call call, View x, tops_dtype type) {
  for (int axis = 0; axis + 1 < x.shape.rank() - 1; ++axis)
    x.shape[axis] = x.strides[axis] == 0 ? 1 : x.shape[axis];
  const tops_operand* result = call.temporary(type, x.shape);
  call.run("cast", {x.operand()}, result);
  return View(*result);
}

// The output's rows are contiguous, if either way round they are. A vector's are both ways, and then b's
// decide.
RowProduct oriented(RowProduct product) {
  const bool suits = has_contiguous_rows(product.out) && has_contiguous_rows(transposed_matrices(product.y));
  if (suits || !has_contiguous_rows(transposed_matrices(product.out))) return product;
  std::swap(product.x, product.y);
  product.out = transposed_matrices(product.out);
  if (product.bias) product.bias = transposed_matrices(*product.bias);
  return product;
}

}  // namespace

bool prefers_direct(const RowProduct& product, tops_dtype compute) {
  const auto [few, many] = std::minmax({product.out.shape[product.batch_rank()], product.out.shape.back()});
  const int64_t terms = product.x.shape.back();
  const int64_t lanes = kVectorBytes / dtype_size(compute);
  const double work = static_cast<double>(few) * static_cast<double>(many) * static_cast<double>(terms);
  if (terms > RowLayout::kChainWords && few <= 4) {
    // Vectors that run along the terms are then better filled, if the longer factor has them contiguous.
    const View& longer = product.out.shape.back() == many ? product.y : product.x;
    return work <= 4096 || (many <= lanes && longer.strides.back() != 1);
  }
  if (terms <= 16 || (few <= lanes && (terms <= RowLayout::kChainWords || many <= lanes))) return true;
  // The packed kernels convert as they pack, which for small products is all that they gain.
  const bool converts =
      View(product.x).operand()->dtype != compute || View(product.y).operand()->dtype != compute;
  if (converts) return work <= (1 << 14);
  const bool reads_b_in_place = has_contiguous_rows(transposed_matrices(product.y));
  const int64_t rows = product.out.shape[product.batch_rank()];
  const double b_bytes = work / static_cast<double>(rows) * dtype_size(compute);
  if (!reads_b_in_place) return work <= (1 << 14) || (product.shares_y() && b_bytes <= (16 << 10));
  return work <= (1 << 21) || (rows <= 16 && b_bytes <= (2 << 20)) ||
         (terms <= RowLayout::kChainWords && (b_bytes <= (64 << 10) || work <= (1 << 25)));
}

void multiply_directly(Call call, RowProduct product, tops_dtype compute) {
  product = oriented(product);
  const tops_dtype type = is_float(compute) ? compute : dtype_size(compute) == 8 ? TOPS_UINT64 : TOPS_UINT32;
  const auto with_rows = [&](View x) {
    return can_read_as(x, type) && has_contiguous_rows(x) ? x : copied(call, x, type);
  };
  const bool writes_directly = can_read_as(product.out, type) && has_contiguous_rows(product.out);
  std::array views = {writes_directly ? product.out : View(*call.temporary(type, product.out.shape)),
                      can_read_as(product.x, type) ? product.x : copied(call, product.x, type),
                      with_rows(transposed_matrices(product.y)),
                      product.bias ? with_rows(*product.bias) : product.out};
  const auto run = type == TOPS_FLOAT32   ? multiply<float>
                   : type == TOPS_FLOAT64 ? multiply<double>
                   : type == TOPS_UINT32  ? multiply<uint32_t>
                                          : multiply<uint64_t>;
  run(call, std::span(views).first(product.bias ? kOperands : kBias));
  if (!writes_directly) call.run("cast", {views[kOut].operand()}, product.out.operand());
}

}  // namespace tops::cpu::gemm

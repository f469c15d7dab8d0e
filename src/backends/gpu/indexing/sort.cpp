#include "backends/gpu/indexing/sort.h"

#include <bit>
#include <limits>

#include "backends/common/general_calls.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/gemm/matrix.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/reduce/scan.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

// Row-major lines of elements, and their original indices. Either may be absent.
struct Table {
  const tops_operand* values = nullptr;
  const tops_operand* indices = nullptr;
};

class Sort {
 public:
  // `lines` is a row-major matrix.
  Sort(Call call, View& lines, Order order, int64_t k)
      : call_(call),
        table_{lines.operand()},
        size_(dtype_size(table_.values->dtype)),
        bits_(std::min(order.bits, 8 * size_)),
        index_type_(element_count(lines.shape) < int64_t{1} << 31 ? TOPS_UINT32 : TOPS_UINT64),
        each_(std::max(size_, dtype_size(index_type_)) == 8 ? 8 : 16) {
    const tops_dtype dtype = table_.values->dtype;
    args_.lines = lines.shape[0];
    args_.length = lines.shape[1];
    args_.k = k;
    args_.infinity = traits(dtype).infinity;
    args_.flip =
        (is_signed(dtype) ? uint64_t{1} << (8 * size_ - 1) : 0) ^ (order.descending ? ~uint64_t{0} : 0);
  }

  void run(Table out) {
    while (select(out.indices != nullptr)) continue;
    // The widest entries fill the shared memory of a block of half the size.
    const int thread_bits = size_ == 8 ? kBlockThreadBits - 1 : kBlockThreadBits;
    args_.length <= 1 << (thread_bits + kWindowBits) ? sort_in_blocks(out, thread_bits) : sort_by_digits(out);
  }

 private:
  int64_t tile() const { return each_ * kBlockThreads; }

  template <class... Rest> std::string variant(const char* kernel, Rest... rest) const {
    const std::string keys =
        instance("SortKeys", type_name(unsigned_of_size(size_)), args_.infinity != 0 ? "true" : "false");
    return instance(kernel, keys, type_name(index_type_), rest...);
  }

  Table new_table(int64_t length, bool has_indices) const {
    const Dims shape = {args_.lines, length};
    return {call_.temporary(unsigned_of_size(size_), shape),
            has_indices ? call_.temporary(index_type_, shape) : nullptr};
  }

  // Runs a kernel that writes lines of `kept` elements to `to`, which the next one then reads.
  void move(const std::string& kernel, Grid grid, Table to, int64_t kept, Buffer counts = {}) {
    const auto buffer = [](const tops_operand* x) { return x != nullptr ? buffer_of(*x) : Buffer{}; };
    args_.kept = axis_of(kept);
    args_.reads_indices = table_.indices != nullptr ? 1 : 0;
    args_.writes_values = to.values != nullptr ? 1 : 0;
    args_.index_bytes = to.indices != nullptr ? dtype_size(to.indices->dtype) : 0;
    launch(call_, kernel, grid, args_,
           {buffer(table_.values), buffer(table_.indices), buffer(to.values), buffer(to.indices), counts});
    table_ = to;
    args_.length = kept;
  }

  // Returns the number of blocks.
  int64_t cut_lines(int64_t span) {
    args_.span = span;
    args_.segments = ceil_div(args_.length, span);
    return args_.lines * args_.segments;
  }

  // Drops most of what cannot be among the first k, unless sorting it all is as quick.
  bool select(bool has_indices) {
    constexpr int64_t kMaxSortedWhole = 1024;
    constexpr int64_t kShrinkage = 8;
    if (args_.length <= kMaxSortedWhole || args_.length < 2 * args_.k) return false;
    const int64_t blocks = cut_lines(round_up(kShrinkage * args_.k, tile()));
    // A block walks its segment several times, which only a short one or a busy device repays.
    const bool is_long = std::min(args_.span, args_.length) > 8 * tile();
    if (args_.span >= 1 << 30 || (is_long && blocks < min_large_tiles(call_))) return false;
    const int64_t whole = args_.segments - 1;
    const int64_t kept = whole * args_.k + std::min(args_.k, args_.length - whole * args_.span);
    move(variant("RadixSelect", each_), {blocks}, new_table(kept, has_indices), kept);
    return true;
  }

  void sort_in_blocks(Table out, int thread_bits) {
    args_.length_bits = static_cast<int32_t>(std::bit_width(static_cast<uint64_t>(args_.length - 1)));
    const int64_t lines_in_block = 1 << (thread_bits + kWindowBits - args_.length_bits);
    move(variant("BitonicSort", thread_bits), {ceil_div(args_.lines, lines_in_block), 1 << thread_bits}, out,
         args_.k);
  }

  void sort_by_digits(Table out) {
    const Grid grid = {cut_lines(tile())};
    const tops_operand* counts = call_.temporary(index_type_, {args_.lines, kDigits * args_.segments});
    std::array<Table, 2> spares;
    for (args_.shift = 0; args_.shift < bits_; args_.shift += kDigitBits) {
      BufferList buffers = {buffer_of(*table_.values)};
      buffers[SortArgs::kDigitCounts] = buffer_of(*counts);
      launch(call_, variant("CountDigits", each_), grid, args_, buffers);
      scan_lines(call_, *counts, *counts, 1);
      const bool is_last = args_.shift + kDigitBits >= bits_;
      if (!is_last && spares[0].values == nullptr)
        spares[0] = new_table(args_.length, out.indices != nullptr);
      move(variant("ScatterByDigit", each_), grid, is_last ? out : spares[0],
           is_last ? args_.k : args_.length, buffer_of(*counts));
      std::swap(spares[0], spares[1]);
    }
  }

  Call call_;
  Table table_;  // what the next kernel reads
  int size_;
  int bits_;
  tops_dtype index_type_;
  int64_t each_;  // how many elements of a tile a thread of the radix kernels has
  SortArgs args_ = {};
};

// As a row-major matrix, in which a bool is 0 or 1.
View lines_of(Call call, const tops_operand& x, int axis) {
  View lines = as_matrix(call, x, AxisSet{1} << axis);
  if (x.dtype != TOPS_BOOL && contiguous_count(*lines.operand()) >= 0) return lines;
  const tops_operand* dense = call.temporary(x.dtype, lines.shape);
  copy(call, *dense, *lines.operand());
  return View(*dense);
}

// Has `write` fill row-major lines, which are those of `out` along `axis` or are then copied there.
template <class Write> void write_lines(Call call, const tops_operand* out, int axis, Write write) {
  if (out == nullptr) return write(nullptr);
  write_row_major(call, *permuted(*out, AxisSet{1} << axis).operand(),
                  [&](const tops_operand& lines) { write(&lines); });
}

void sort_input(Call call, const tops_operand* values, const tops_operand* indices) {
  sort_lines(call, *call.input(0), axis_of(call), {sorts_descending(call)}, values, indices);
}

void sort(Call call) { sort_input(call, call.output(), nullptr); }
void argsort(Call call) { sort_input(call, nullptr, call.output()); }
void topk(Call call) { sort_input(call, call.output(0), call.output(1)); }

constexpr std::array kKernels = {gpu_kernel<sort>("sort"), gpu_kernel<argsort>("argsort"),
                                 gpu_kernel<topk>("topk")};

}  // namespace

void sort_lines(Call call, const tops_operand& x, int axis, Order order, const tops_operand* values,
                const tops_operand* indices) {
  const Dims shape = shape_of(values != nullptr ? *values : *indices);
  if (element_count(shape) == 0) return;
  View lines = lines_of(call, x, axis);
  write_lines(call, values, axis, [&](const tops_operand* new_values) {
    write_lines(call, indices, axis, [&](const tops_operand* new_indices) {
      Sort(call, lines, order, shape[axis]).run({new_values, new_indices});
    });
  });
}

void add_sort(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu

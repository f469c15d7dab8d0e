#include "backends/cpu/fusion/chain_tail.h"

#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {

ChainTail::ChainTail(Call call, Call chain, AxisSet axes)
    : chain_call_(chain),
      program_(call, chain_call_),
      body_(chain, chain_call_, program_),
      out_(*chain.output(), axes) {
  for (int i = 1; i < chain->input_count; ++i) {
    inputs_[i] = Scratch(call).make<gemm::Rows>(
        *broadcast_view(*chain.input(i), chain_call_.chain.shape).operand(), axes);
  }
}

// Each piece of each operand goes through a buffer, unless it is one run of the right type already.
void ChainTail::run(Range rows, Range columns, gemm::Strided<float> values, bool is_in_place) const {
  alignas(kCacheLine) std::array<std::byte, 16 << 10> buffers;
  int64_t bytes = element_size(body_.output_type);
  for (int i = 0; i < body_.input_count; ++i) bytes += element_size(body_.input_types[i]);
  const int64_t capacity = std::ssize(buffers) / bytes / kBlock * kBlock;
  // An output that is transposed needs pieces with enough rows.
  const int64_t width =
      std::min({columns.count, capacity, out_.is_plain(out_.dtype()) ? capacity : kBlock / 2});
  const Matrix given = row_major(values.data, TOPS_FLOAT32, values.row_stride);
  for (int64_t column = columns.first; column < columns.end(); column += width) {
    const Range along = columns.part(column, width);
    for (int64_t row = rows.first; row < rows.end(); row += capacity / width) {
      const Range down = rows.part(row, capacity / width);
      const Matrix piece = given.at(row - rows.first, column - columns.first);
      LoopArgs args = {};
      args.steps.fill(1);
      std::byte* next = buffers.data();
      for (int i = 0; i < body_.input_count; ++i) {
        const tops_dtype dtype = body_.input_types[i];
        args.inputs[i] = next;
        if (i > 0) {
          inputs_[i]->read(down, along, dtype, next, along.count);
        } else if (dtype == TOPS_FLOAT32 && piece.is_flat(down.count, along.count)) {
          args.inputs[i] = piece.data;
        } else {
          transfer(row_major(next, dtype, along.count), piece, down.count, along.count);
        }
        next += capacity * element_size(dtype);
      }
      args.output = next;
      body_.run(args, down.count * along.count);
      if (is_in_place) {
        transfer(piece, row_major(next, TOPS_FLOAT32, along.count), down.count, along.count);
      } else {
        out_.write(down, along, body_.output_type, next, along.count);
      }
    }
  }
}

}  // namespace tops::cpu

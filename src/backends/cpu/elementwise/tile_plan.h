// How the elementwise driver cuts work that is not simply contiguous. The three innermost axes are the
// planes, the rows and the columns, and the others are plain outer loops. A tile is a part of those three. An
// operand that the loop cannot read in place is staged: its tile is copied into a contiguous buffer of the
// loop's type.
#pragma once

#include <span>

#include "backends/cpu/simd/box_copy.h"
#include "backends/cpu/simd/loop.h"
#include "base/function_ref.h"
#include "layout/loop_nest.h"

namespace tops::cpu {

class TilePlan {
 public:
  static constexpr int kOutput = 0;  // operands are numbered: the output, then the inputs
  static constexpr int kMaxOperands = kMaxLoopInputs + 1;

  // What the plan needs to know of a body (simd/body.h).
  struct Signature {
    int operand_count;
    std::array<tops_dtype, kMaxOperands> types;
    bool is_copy;
  };
  // Runs the loop on contiguous elements.
  using RunLoop = FunctionRef<void(const LoopArgs& args, int64_t count)>;

  TilePlan(Call call, const Signature& loop, std::span<const tops_operand* const> inputs,
           const tops_operand& output);

  int64_t bytes() const { return bytes_; }
  int64_t tile_count() const { return outer_.count() * row_tiles_ * col_tiles_; }
  // What each thread needs beyond its stack.
  int64_t scratch_bytes() const;
  // A bit for each operand that the loop reads or writes in main memory.
  unsigned uncached() const { return uncached_; }
  // Whether an operand must be staged for each tile.
  bool rearranges() const { return rearranges_; }
  bool is_in_place() const { return in_place_; }

  void run(int64_t begin, int64_t end, std::byte* scratch, const double* attrs, RunLoop loop) const;

 private:
  // How an operand reaches the loop.
  enum class Access : uint8_t {
    Direct,     // in place
    Broadcast,  // one value for a call of the loop, in one block
    Staged,     // through a contiguous tile of the loop's type
  };
  enum class Tiling : uint8_t {
    Rows,        // the loop takes a row of the tile at a time, which is staged by itself
    Transposed,  // likewise, but all the tile's rows are staged together
    Packed,      // a tile is some whole planes, which are small, and the loop takes them at once
  };
  struct Operand {
    std::byte* data;
    Box box;
    Access access;
    int64_t stage;  // the offset of its tile or block in a task's buffer
    BoxCopy copy;   // when it is packed: to its tile, or from the output's
  };
  struct Task;
  using Pointers = std::array<std::byte*, kMaxOperands>;

  void order_axes();
  void choose_axes();
  int64_t choose_access();
  void choose_tiles();
  void plan_copies(Call call);
  void run_packed(Task& task, const Pointers& start, int64_t first) const;
  void run_rows(Task& task, const Pointers& start, int64_t row, int64_t col_tile) const;

  Signature loop_;
  LoopNest outer_;
  std::array<Operand, kMaxOperands> operands_;
  Tiling tiling_ = Tiling::Rows;
  // When they are packed, tiles go down the planes. Otherwise there is one plane, and they go down the rows.
  int64_t planes_ = 1;
  int64_t rows_ = 1;
  int64_t cols_ = 1;
  int64_t tile_height_ = 1;
  int64_t tile_cols_ = 1;
  int64_t row_tiles_ = 1;
  int64_t col_tiles_ = 1;
  int64_t bytes_ = 0;
  int64_t stage_bytes_;
  int transposed_size_ = 0;  // of the elements of an operand that is transposed, if any is
  unsigned uncached_ = 0;
  bool stages_ = false;
  bool rearranges_ = false;
  bool interleaves_ = false;  // whether some outer loop has smaller strides than the planes have
  bool only_moves_ = false;   // a copy that needs staging goes straight to the output, with no loop
  bool in_place_ = false;
};

}  // namespace tops::cpu

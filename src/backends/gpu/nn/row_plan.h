// Plans the launches of kernels/row_kernel.h: which thread has which element of a row, and in what stages.
#pragma once

#include <optional>
#include <span>

#include "backends/gpu/variants.h"
#include "layout/axes.h"
// This continues the arguments that variants.h brings.
#include "backends/gpu/kernels/nn/row_arguments.h"

namespace tops::gpu {

// In the order of RowArgs, all of one shape. Only x must be there.
using RowOperands = std::array<std::optional<View>, RowArgs::kWithExtras>;

class RowPlan {
 public:
  // A row lies along `axes`, and has an element.
  RowPlan(Call call, tops_dtype type, const Dims& shape, AxisSet axes, const RowOperands& operands);

  // With either of these, the extras are the gradients of the weight and the bias.
  void share_by_rows();
  void share_by_layout();
  bool shares_bias() const { return args.shares_bias != 0; }
  // Writes those gradients, after run().
  void sum_shares();

  std::string layout() const;

  // It fills in `all.rows`.
  template <class Args> void run(const std::string& form, Args all) const {
    const std::string name = kernel(form);
    for (const RowStage stage : stages()) {
      all.rows = args_at(stage);
      launch(call_, name, grid_for(all.rows), all, buffers);
    }
  }

  RowArgs args = {};
  BufferList buffers;

 private:
  const tops_operand& operand(int n);
  void choose_teams();
  void choose_ports();
  bool repeats(int n, const LoopNest& nest, int first_axis) const;
  void sum_share(int n, View terms);
  std::string kernel(const std::string& form) const;
  std::span<const RowStage> stages() const;
  RowArgs args_at(RowStage stage) const;
  Grid grid_for(const RowArgs& at) const;

  Call call_;
  tops_dtype type_;
  RowOperands operands_;
  LoopNest rows_;
  LoopNest elements_;
  int64_t depth_;  // how many elements a thread holds
  int64_t run_ = 1;
  int threads_ = kBlockThreads;
  bool is_across_ = false;  // whether neighbouring threads have different rows
  bool holds_ = false;
  bool unrolls_ = false;
  std::string ports_;
  Sharing sharing_ = kNoSharing;
  const tops_operand* shares_ = nullptr;
};

}  // namespace tops::gpu

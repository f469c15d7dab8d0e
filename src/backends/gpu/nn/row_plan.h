// This folder launches the ops of neural networks. Softmax, the norms and cross_entropy share the kernel of
// kernels/nn/row_kernel.h. RowPlan decides which thread has which element of a row, and in what stages.
//
//   normalise.cpp, cross_entropy.cpp   the ops that use a RowPlan
//   attention.h, attention.cpp         attention, and the repair of a vendor's results
//   rotary.cpp, optimise.cpp           rotate_half and rope; the optimisers
//
// The forward pass of a softmax or a norm fills in its RowOperands, and runs the plan with a policy's name:
//
//   RowPlan plan(call, type, rows.shape(), rows.axes(), operands);
//   plan.run(policy_of(call, type, by_rows), NormArgs{{}, parameter_format(norm.eps, type)});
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

  // Call one of these to get the gradients of the weight and the bias, as the two extra operands. The first
  // is for a row with one weight; the second stores partial sums, in a way that suits the layout.
  void gradients_by_rows();
  void gradients_by_partials();
  bool has_bias_grad() const { return args.has_bias_grad != 0; }
  // Writes those gradients, after run().
  void sum_partials();

  std::string layout() const;

  // It fills in `all.rows`.
  template <class Args> void run(const std::string& policy, Args all) const {
    const std::string name = kernel(policy);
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
  void sum_partial(int n, View terms);
  std::string kernel(const std::string& policy) const;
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
  ParameterGradients gradients_ = kNoParameterGradients;
  const tops_operand* partials_ = nullptr;
};

}  // namespace tops::gpu

// One of the conformance runner's problems, as a command and tensors on the CPU.
#pragma once

#include <algorithm>
#include <deque>

#include "conformance/memory.h"
#include "conformance/trial.h"

namespace tops::test {

inline bool is_built(const conformance::Problem& problem) {
  return std::ranges::all_of(problem.inputs, [](const conformance::Array& x) {
    return !x || x.is_scalar || tops_dtype_enabled(x.dtype) != 0;
  });
}

inline bool has_gradient(tops_dtype dtype) { return conformance::is_float(conformance::part_type(dtype)); }

// Quantised weights are uint8 and spectra are complex, so a build without such a type has no call of their
// ops.
inline bool is_built(const tops_op* op) {
  const std::string_view name = tops_op_describe(op)->name;
  if (tops_op_describe(op)->family == std::string_view("fourier") || name == "eig" || name == "eigvals")
    return tops_dtype_enabled(TOPS_COMPLEX64) != 0;
  return tops_op_describe(op)->family != std::string_view("quantised") || tops_dtype_enabled(TOPS_UINT8) != 0;
}

class PosedProblem {
 public:
  PosedProblem(const conformance::Problem& problem, const conformance::Layout& layout)
      : problem_(problem), command_(conformance::command_for(problem)) {
    for (const conformance::Array& array : problem.inputs) {
      if (!array || array.is_scalar) {
        inputs_.push_back(array ? conformance::placeholder(array) : client::Tensor());
        continue;
      }
      inputs_.push_back(memories_.emplace_back(images_.emplace_back(array, layout, 0), cpu_).tensor(true));
      const int32_t slot = client::count_of(inputs_) - 1;
      const uint32_t flags = conformance::input_slot(tops_command_op(command_.get()), slot)->flags;
      if ((flags & TOPS_SLOT_DIFFERENTIABLE) != 0 && has_gradient(array.dtype))
        differentiable_.push_back(slot);
    }
  }

 protected:
  // Null unless the op takes its type or shape from it.
  client::Tensor first_output() const {
    const conformance::Array& form = problem_.output;
    return form ? client::Tensor::create(form.dtype, form.shape) : client::Tensor();
  }

  // The first output as its own gradient, with zeros for any others that backward needs.
  client::Tensors seeds(const client::Tensors& outputs) const {
    const uint64_t needed = command_.needs(wanted(outputs[0])).output_grads;
    client::Tensors all = {outputs[0]};
    all.resize(outputs.size());
    for (size_t i = 1; i < all.size(); ++i) {
      if (outputs[i] && conformance::has_bit(needed, i)) {
        all[i] = client::Tensor::create(outputs[i].dtype(), outputs[i].shape());
        client::Command("cast").forward({client::Tensor::scalar_int(0)}, {all[i]});
      }
    }
    return all;
  }

  // The gradients that can be asked for, from that of `output`.
  uint64_t wanted(const client::Tensor& output) const {
    if (!has_gradient(output.dtype()) || problem_.gradients == conformance::Gradients::None) return 0;
    uint64_t mask = 0;
    for (const int32_t slot : differentiable_)
      mask |= conformance::bit(std::min(slot, command_.info().input_count - 1));
    return mask;
  }

  const conformance::Problem& problem_;
  client::Command command_;
  client::Stream cpu_;
  std::deque<conformance::Image> images_;
  std::deque<conformance::Memory> memories_;
  client::Tensors inputs_;
  std::vector<int32_t> differentiable_;
};

}  // namespace tops::test

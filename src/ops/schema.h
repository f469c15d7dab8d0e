// How a built-in op is declared.
//
// src/ops says what each op is: its slots (inputs and outputs), attributes, error bounds and documentation,
// how its output types and shapes are inferred, and perhaps a decomposition into other ops. Kernels are in
// src/backends. The decomposition runs if no backend takes the call.
//
//   families.cpp   the list of every file's `add_NAME` function
//   ops.h          what src/dispatch takes from this folder
//   common.h       checks, attributes and pieces of inference that families share
//   steps.h        helpers for decompositions of several steps
//   scalars.h      the types that scalar operands take
//   formulas.h     src/formula, made ready for use on the host
//   elementwise/   casts, random numbers, and an op for each entry in src/formula's lists
//   reduce/        reductions, statistics, and running sums and products
//   indexing/      gathers, scatters, sorts, nonzero, histogram, pad, and builders such as concat
//   complex/       the parts of complex numbers, and the complex forms of other ops
//   gemm/          matmul and grouped_matmul
//   einsum/        einsum, and the order of its contractions
//   linalg/        factorisations and solvers
//   fourier/       FFTs, stft and hadamard
//   quantised/     quantize, dequantize and quantized_matmul
//   conv/          conv, conv_transpose, the pools, and resampling
//   distance/      distance, cdist, knn and radius_search
//   nn/            softmax, the norms, attention, rope, recurrent layers, cross_entropy and the optimisers
//   collective/    all_reduce and the other ops across ranks; communicators.h is their view of a communicator
//   */geometry/    a family's shape arithmetic, which backends may include too. Start at
//                  conv/geometry/convolution.h, gemm/geometry/product.h, nn/geometry/attention.h or
//                  reduce/geometry/scan.h
//
// A file that includes this header and common.h can declare an op as below. This one copies its input, and
// has no kernel of its own. It also needs the line `FAMILY(identity)` in families.cpp, and a reference in
// src/conformance/references.
//
//   void forward(Call call) { call.run("cast", {call.input(0)}, call.output()); }
//   void backward(Call call) { call.run("cast", {call.output_grad()}, call.input_grad(0)); }
//
//   void add_identity(Catalogue& catalogue) {
//     catalogue.add("transform", {.name = "identity",
//                                 .doc = "A copy of x.",
//                                 .inputs = {Slot("x").gradient({})},
//                                 .outputs = {output()},
//                                 .infer = entry<infer_like>,
//                                 .forward = entry<forward>,
//                                 .backward = entry<backward>});
//   }
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/attr_spec.h"
#include "base/call.h"
#include "base/elementwise.h"
#include "base/layout_rule.h"

namespace tops::ops {

constexpr uint64_t bit(int slot) { return uint64_t{1} << slot; }

// What backward must be given to compute an input's gradient. The masks have a bit for each slot.
struct Needs {
  uint64_t inputs = 0;
  uint64_t input_shapes = 0;
  uint64_t outputs = 0;
  int output_grad = 0;  // the index of the output whose gradient is needed
};

// An input or an output. Each method returns a changed copy, so calls can be chained.
class Slot {
 public:
  Slot(const char* name, const char* doc = "") : info_{sizeof(tops_slot_info), 0, name, doc, 0, 0, 0, 0, 0} {}

  Slot optional() const { return flagged(TOPS_SLOT_OPTIONAL); }
  Slot variadic() const { return flagged(TOPS_SLOT_VARIADIC); }
  // Marks an output as having a gradient.
  Slot differentiable() const { return flagged(TOPS_SLOT_DIFFERENTIABLE); }
  // Marks an input as having a gradient.
  Slot gradient(Needs needs) const;
  // For an output, the inputs that it may overwrite. For an input, the outputs whose gradients its gradient
  // may overwrite.
  Slot in_place(uint64_t mask) const;

  const tops_slot_info& info() const { return info_; }

 private:
  Slot flagged(uint32_t flag) const;

  tops_slot_info info_;
};

inline Slot output(const char* doc = "") { return Slot("out", doc).differentiable(); }

struct Op {
  const char* name;
  const char* doc;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<AttrSpec> attrs = {};
  std::vector<uint64_t> input_masks = {};  // the legal sets of inputs; empty if the slots say it all
  uint32_t flags = 0;                      // TOPS_OP_DIFFERENTIABLE follows from the slots
  ErrorBounds bounds = {};                 // in ULPs, forward and backward
  std::string accuracy = {};               // sentences on the magnitude at which the bounds are measured
  tops_call_fn infer = nullptr;            // checks the call, and sets each output's type and shape
  tops_call_fn forward = nullptr;          // a decomposition, or null if only kernels can run the pass
  tops_call_fn backward = nullptr;         // likewise
  const void* data = nullptr;              // what those functions find in call->data
  LayoutRules layouts = {};                // which strides a plan may change
};

// Holds what the C descriptions point at.
class Catalogue {
 public:
  void add(const char* family, Op declared);
  std::vector<tops_op_def> definitions() const;
  LayoutRules layouts_of(std::string_view name) const;

 private:
  struct Attr {
    std::vector<std::string> choices;
    std::vector<const char*> choice_names;
    tops_attr default_value;
  };
  struct Entry {
    Op op;
    tops_op_info info;
    std::vector<tops_slot_info> inputs;
    std::vector<tops_slot_info> outputs;
    std::vector<tops_attr_info> attrs;
  };

  tops_attr_info describe(const AttrSpec& spec);

  std::deque<Attr> attrs_;
  std::deque<Entry> entries_;
};

// Each file of ops defines `void add_NAME(Catalogue&)`, and has a line in families.cpp. This calls them all.
void add_all(Catalogue& catalogue);

}  // namespace tops::ops

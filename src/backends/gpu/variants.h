// Naming a kernel's variant, filling in its arguments, and launching it. kernels/all.h defines the terms.
#pragma once

#include <string>

#include "backends/gpu/device.h"
#include "layout/loop_nest.h"

namespace tops::gpu {

// Launching takes longer than the work on fewer elements than this. Such calls get kernels that look at types
// and strides as they run, which spares them most of the compiling.
inline constexpr int64_t kMinSpecialised = 1 << 15;

// Memory that an op may take for itself, where it can choose.
inline constexpr int64_t kScratchBytes = 256 << 20;

inline constexpr const char* kAnyPort = "AnyPort";

// "name<a, b>"
template <class First, class... Rest>
std::string instance(std::string_view name, const First& first, const Rest&... rest) {
  std::string text = concat(name, "<", first);
  ((text += ", ", append_to(text, rest)), ...);
  return text += ">";
}

// More types for a kernel to work in: `Ordered` of kernels/elements.h, with NaN on top and at the bottom.
inline constexpr tops_dtype kKeyType = kExactType + 1;
inline constexpr tops_dtype kKeyTypeForLeast = kExactType + 2;

constexpr int64_t lane_bytes(tops_dtype type) { return type >= kKeyType ? 8 : element_size(type); }

const char* type_name(tops_dtype dtype);

// Stands for the row-major index of each element of a shape. Kernels read it through a CountingPort.
View iota_view(const Dims& shape);

// The port of an operand in a small problem.
std::string any_port(const tops_operand& x);

// For one element at a time, in a problem of `count`.
std::string single_port(const tops_operand& x, int64_t count);

// The port of an operand whose neighbouring elements lie `step` apart.
std::string port_name(const tops_operand& x, int64_t step, bool is_packed);

// Whether the first element of `x` can start a pack of `width`.
bool starts_pack(const tops_operand& x, int64_t width);

// Whether each run along the nest's last axis is contiguous, and can start a pack.
bool runs_are_packs(const tops_operand& x, const LoopNest& nest, int operand, int64_t width);

// Whether each step along the nest's first `axes` axes keeps that alignment.
bool steps_by_packs(const LoopNest& nest, int operand, int axes, int64_t width);

// The most that an operand's offset can differ between two steps of the nest.
int64_t reach(const LoopNest& nest, int operand);

// The same between two elements of `x`.
inline int64_t reach_of(const tops_operand& x) {
  LoopNest nest(shape_of(x));
  return reach(nest, nest.add_operand(strides_of(x)));
}

// The narrower type for indices and offsets of up to `most`, with a margin for a block to run past them.
inline const char* index_name(int64_t most) { return most < int64_t{1} << 30 ? "int32_t" : "int64_t"; }

// The rank as a template argument. Deep nests share the variant that reads it as it runs.
inline int rank_argument(const LoopNest& nest) { return nest.rank() <= 4 ? nest.rank() : 0; }

Format format_of(const tops_operand& x);
// As parameter_in reads it.
Format parameter_format(double value, tops_dtype working_type);

Axis axis_of(int64_t extent);

template <int Operands> void describe(const LoopNest& loops, Nest<Operands>& nest) {
  nest.rank = loops.rank();
  for (int axis = 0; axis < loops.rank(); ++axis) {
    const int from = loops.rank() - 1 - axis;
    nest.axes[axis] = axis_of(loops.extent(from));
    for (int n = 0; n < loops.operand_count(); ++n) nest.strides[axis][n] = loops.stride(n, from);
  }
}

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
};

// `definitions` come before the kernel's name.
template <class Args>
void launch(Call call, std::string_view kernel, Grid grid, const Args& args, const BufferList& buffers,
            std::string_view definitions = "") {
  static_assert(sizeof(Args) <= kMaxArgBytes);
  if (grid.blocks == 0) return;
  queue_kernel(call, {concat(definitions, "using Kernel = ", kernel, ";\n"), grid.blocks, grid.threads, &args,
                      sizeof(Args), buffers});
}

// Uninitialised memory for the call's own use.
inline Buffer scratch(Call call, int64_t count, int64_t size) {
  return buffer_of(*call.temporary(TOPS_UINT8, {count, size}));
}

}  // namespace tops::gpu

// The device code of CUDA and Metal, in order of dependence. It is embedded in the plugin as text, and is
// compiled at run time between a target's prelude.h and entry.h.
//
// A kernel is a struct template (see threads.h), and a variant is one instance of it. A Lane is one thread's
// number. A port is a type that loads and stores one operand, and a pack is several neighbouring elements
// that move together. W is the type that a kernel computes in, and M a metric of formula/metrics.h.
//
//   arguments.h, network_arguments.h   the structs that the host fills in
//   lane.h, slots.h, elements.h        numbers in registers, in shared memory and in global memory
//   threads.h, words.h                 indexing and shuffles; uploading a short table
//
// Each family's kernels are in a folder that is named as the host code's is. Read these headers first:
//
//   elementwise/map.h   reduce/reduce.h       gemm/gemm.h       distance/search.h
//   conv/conv.h         indexing/indexing.h   nn/row_kernel.h   fusion/fused_kernel.h
//
// The host ends the source with one variant, such as this gather of 32-bit elements:
//
//   using Kernel = Take<uint32_t, int32_t, 1, 4, 4>;
#pragma once

// clang-format off
#include "formula/all.h"
#include "formula/attention.h"
#include "formula/complex.h"
#include "formula/complex_ops.h"
#include "formula/sampling.h"
#include "formula/convolution.h"
#include "formula/recurrent.h"
#include "formula/cross_entropy.h"
#include "formula/fourier.h"
#include "formula/interpolation.h"
#include "formula/points.h"
#include "formula/blocks.h"
#include "formula/block_search.h"
#include "formula/block_encoders.h"
#include "formula/plain_codes.h"
#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/network_arguments.h"
#include "backends/gpu/kernels/lane.h"
#include "backends/gpu/kernels/slots.h"
#include "backends/gpu/kernels/elements.h"
#include "backends/gpu/kernels/threads.h"
#include "backends/gpu/kernels/reduce/passes.h"
#include "backends/gpu/kernels/elementwise/map.h"
#include "backends/gpu/kernels/reduce/reduce.h"
#include "backends/gpu/kernels/gemm/rows.h"
#include "backends/gpu/kernels/gemm/tiles.h"
#include "backends/gpu/kernels/gemm/gemm.h"
#include "backends/gpu/kernels/gemm/grouped_arguments.h"
#include "backends/gpu/kernels/gemm/grouped.h"
#include "backends/gpu/kernels/indexing/lists.h"
#include "backends/gpu/kernels/distance/arguments.h"
#include "backends/gpu/kernels/distance/search.h"
#include "backends/gpu/kernels/distance/gradient.h"
#include "backends/gpu/kernels/reduce/prefix.h"
#include "backends/gpu/kernels/reduce/scan.h"
#include "backends/gpu/kernels/nn/row_arguments.h"
#include "backends/gpu/kernels/nn/teams.h"
#include "backends/gpu/kernels/nn/row_elements.h"
#include "backends/gpu/kernels/nn/row_kernel.h"
#include "backends/gpu/kernels/nn/normalise.h"
#include "backends/gpu/kernels/nn/cross_entropy.h"
#include "backends/gpu/kernels/nn/attention_tiles.h"
#include "backends/gpu/kernels/nn/attention.h"
#include "backends/gpu/kernels/sequence/arguments.h"
#include "backends/gpu/kernels/sequence/recurrent.h"
#include "backends/gpu/kernels/sequence/causal_conv.h"
#include "backends/gpu/kernels/sequence/gated_delta.h"
#include "backends/gpu/kernels/conv/conv.h"
#include "backends/gpu/kernels/conv/non_finite.h"
#include "backends/gpu/kernels/conv/resample.h"
#include "backends/gpu/kernels/conv/sampling_arguments.h"
#include "backends/gpu/kernels/conv/resize.h"
#include "backends/gpu/kernels/conv/points.h"
#include "backends/gpu/kernels/conv/nms.h"
#include "backends/gpu/kernels/nn/optimise.h"
#include "backends/gpu/kernels/indexing/sort.h"
#include "backends/gpu/kernels/indexing/radix.h"
#include "backends/gpu/kernels/indexing/indexing.h"
#include "backends/gpu/kernels/indexing/search.h"
#include "formula/quantile.h"
#include "backends/gpu/kernels/elementwise/random.h"
#include "backends/gpu/kernels/elementwise/arguments.h"
#include "backends/gpu/kernels/elementwise/sampling.h"
#include "backends/gpu/kernels/quantised/arguments.h"
#include "backends/gpu/kernels/quantised/weights.h"
#include "backends/gpu/kernels/quantised/codec.h"
#include "backends/gpu/kernels/quantised/product.h"
#include "backends/gpu/kernels/fourier/arguments.h"
#include "backends/gpu/kernels/fourier/fourier.h"
#include "backends/gpu/kernels/words.h"
#include "backends/gpu/kernels/fusion/arguments.h"
#include "backends/gpu/kernels/fusion/fused_kernel.h"
// clang-format on

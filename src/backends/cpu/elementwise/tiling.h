// The implementation of the elementwise driver (driver.h), for any body (simd/body.h).
//
// run_tiled is the entry point. Contiguous operands that fit the cache go straight to the loop. For the rest,
// a TilePlan cuts the work into tiles. A ContiguousRunner then calls the loop on each run of a tile, and adds
// prefetches and streaming stores for work that does not fit the cache.
#pragma once

#include <span>

#include "backends/cpu/elementwise/tile_plan.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/body.h"
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"

namespace tops::cpu {
namespace tiling {

// Runs this long pay for starting on a cache line of the output.
inline constexpr int64_t kAlignedRun = 1024;

// Calls the loop on one contiguous run of elements.
template <class Body> class ContiguousRunner {
 public:
  // `uncached` has a bit for each operand that the loop reads or writes in main memory.
  ContiguousRunner(const Body& loop, unsigned uncached, bool in_place)
      : loop_(loop), uncached_(uncached), in_place_(in_place) {}

  void run(const LoopArgs& given, int64_t count) const {
    const int size = element_size(loop_.output_type);
    const int64_t head = count * size >= 2 * kAlignedRun ? bytes_to_line(given.output) / size : 0;
    if (head == 0 && uncached_ == 0) return loop_.run(given, count);
    LoopArgs args;
    args.assign(given, loop_.input_count);
    if (head != 0) loop_.run(args, is_repeatable(args, loop_.input_count) ? kBlock : head);
    loop_.advance(args, head);
    count -= head;
    if (uncached_ == 0) return loop_.run(args, count);
    uses_streaming() ? run_in_bursts<true>(args, count) : run_in_bursts<false>(args, count);
  }

 private:
  bool is_uncached(int operand) const { return ((uncached_ >> operand) & 1) != 0; }

  template <bool Streaming> void run_in_bursts(LoopArgs& args, int64_t count) const {
    alignas(kCacheLine) std::array<std::byte, kStreamBurst> burst;
    const int inputs = loop_.input_count;
    const int output_size = element_size(loop_.output_type);
    int widest = output_size;
    int moved = is_uncached(TilePlan::kOutput) ? output_size : 0;
    for (int i = 0; i < inputs; ++i) {
      widest = std::max(widest, element_size(input_type(loop_, i)));
      moved += is_uncached(i + 1) ? element_size(input_type(loop_, i)) : 0;
    }
    const int64_t length =
        std::max<int64_t>((Streaming ? kStreamBurst / moved : kPrefetchBurst / widest) / kBlock, 1) * kBlock;
    const bool streams = Streaming && is_uncached(TilePlan::kOutput) && !in_place_;
    for (; count > 0; count -= length) {
      const int64_t part = std::min(count, length);
      for (int i = 0; i < inputs; ++i) {
        if (!is_uncached(i + 1)) continue;
        const int input_size = element_size(input_type(loop_, i));
        Streaming ? prefetch_stream(args.inputs[i], part * input_size)
                  : prefetch_near(args.inputs[i], part * input_size);
      }
      std::byte* output = args.output;
      if (!Streaming && is_uncached(TilePlan::kOutput)) prefetch_near(output, part * output_size);
      if (streams) args.output = burst.data();
      part == length ? loop_.blocks(args, part) : loop_.run(args, part);
      if (streams) stream_bytes(output, burst.data(), part * output_size);
      args.output = output;
      loop_.advance(args, part);
    }
  }

  const Body& loop_;
  unsigned uncached_;
  bool in_place_;
};

// What some bytes of a body's work count as, in deciding how many threads share it. A body that only moves
// its elements is as fast on one thread until that thread's second-level cache begins to fill.
inline int64_t weighed(bool is_costly, int64_t bytes) {
  return bytes >= kAmpleTaskBytes ? bytes : is_costly ? 4 * bytes : bytes / 2;
}

// The fast path, for contiguous operands of the loop's own types that fit the cache, and single numbers. A
// plan would cost measurable time there, since each thread has to fetch it from the caller's core. Returns
// false if the operands do not qualify.
template <class Body>
bool run_unplanned(Call call, const Body& loop, std::span<const tops_operand* const> inputs,
                   const tops_operand& output, const double* attrs) {
  const int64_t count = contiguous_count(output);
  if (count <= 0 || output.dtype != loop.output_type) return false;
  int element_bytes = element_size(loop.output_type);
  LoopArgs args;
  for (int i = 0; i < loop.input_count; ++i) {
    const int64_t own = contiguous_count(*inputs[i]);
    const bool is_whole = own == count && inputs[i]->dtype == input_type(loop, i);
    if (!is_whole && own != 1) return false;
    args.inputs[i] = address_of(*inputs[i]);
    args.steps[i] = is_whole ? 1 : 0;
    element_bytes += is_whole ? element_size(input_type(loop, i)) : 0;
  }
  const int64_t bytes = bytes_of(count, element_bytes);
  if (bytes >= kUncachedBytes) return false;
  if (call.is_preparing()) return true;
  alignas(kCacheLine) std::array<std::array<std::byte, kMaxBlockBytes>, kMaxLoopInputs> blocks;
  for (int i = 0; i < loop.input_count; ++i) {
    if (args.steps[i] != 0) continue;
    fill_block(blocks[i].data(), input_type(loop, i), args.inputs[i], inputs[i]->dtype);
    args.inputs[i] = blocks[i].data();
  }
  args.output = address_of(output);
  args.attrs = attrs;
  if (count < kAlignedRun) {
    loop.run(args, count);
    return true;
  }
  parallel_ranges(
      call, ceil_div(count, kAlignedRun), weighed(loop.is_costly, bytes),
      [loop, args, count](int64_t begin, int64_t end, int) {
        LoopArgs part = args;
        loop.advance(part, begin * kAlignedRun);
        ContiguousRunner(loop, 0, false).run(part, std::min(count, end * kAlignedRun) - begin * kAlignedRun);
      });
  return true;
}

}  // namespace tiling

template <class Body>
void run_tiled(Call call, const Body& loop, std::span<const tops_operand* const> inputs,
               const tops_operand& output, const double* attrs) {
  if (tiling::run_unplanned(call, loop, inputs, output, attrs) || element_count(shape_of(output)) == 0)
    return;
  TilePlan::Signature signature = {loop.input_count + 1, {loop.output_type}, loop.is_copy};
  for (int i = 0; i < loop.input_count; ++i) signature.types[i + 1] = input_type(loop, i);
  const TilePlan plan(call, signature, inputs, output);
  const int64_t each = plan.scratch_bytes();
  std::byte* scratch = each > 0 ? call.scratch<std::byte>(each * call->threads) : nullptr;
  const int64_t bytes =
      plan.rearranges() && !loop.is_costly ? plan.bytes() : tiling::weighed(loop.is_costly, plan.bytes());
  parallel_ranges(call, plan.tile_count(), bytes, [&](int64_t begin, int64_t end, int worker) {
    const tiling::ContiguousRunner runner(loop, plan.uncached(), plan.is_in_place());
    plan.run(begin, end, each > 0 ? scratch + worker * each : nullptr, attrs,
             [&](const LoopArgs& args, int64_t count) { runner.run(args, count); });
  });
}

}  // namespace tops::cpu

// random_integers and multinomial.
#include "ops/elementwise/geometry/sampling.h"

#include "backends/common/general_calls.h"
#include "backends/common/random_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/kernels/elementwise/arguments.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

struct SampleLaunch {
  SampleLaunch(Call its_call, int counter_slot) : call(its_call) {
    const RandomCall asked(call, counter_slot, TOPS_FLOAT32, {});
    args.seed = asked.seed;
    args.offset = asked.offset;
    bind(SampleArgs::kCounter, asked.counter != nullptr ? *asked.counter : *constant<0>());
  }

  void bind(int n, const tops_operand& x) {
    args.formats[n] = format_of(x);
    buffers[n] = buffer_of(x);
  }

  void draw(const std::string& kind, const tops_operand& out) {
    bind(SampleArgs::kOut, out);
    args.count = contiguous_count(out);
    // The first thread may have as few as one element.
    launch(call, instance("DrawEach", kind), {ceil_div(args.count + 3, int64_t{4} * kBlockThreads)}, args,
           buffers);
  }

  Call call;
  SampleArgs args = {};
  BufferList buffers;
};

void integers(Call call) {
  const IntegerRange range(call, call.output()->dtype);
  SampleLaunch sample(call, 2);
  sample.args.low = range.low;
  sample.args.span = range.span;
  write_row_major(call, *call.output(), [&](const tops_operand& flat) {
    sample.draw(instance("IntegerDraw", single_port(flat, contiguous_count(flat))), flat);
  });
}

void run_race(Call call, const Multinomial& problem, SampleLaunch& sample, const tops_operand& ranks) {
  const tops_operand& weights = row_major_as(call, problem.weights, problem.weights.dtype);
  sample.bind(SampleArgs::kTable, weights);
  sample.draw(instance("RaceDraw", single_port(weights, contiguous_count(weights))), ranks);
  sample.bind(SampleArgs::kTable, problem.write_winners(call, ranks, *call.output()));
  sample.args.count = problem.rows();
  launch(call, "CheckRace", {ceil_div(problem.rows(), kBlockThreads)}, sample.args, sample.buffers);
}

void draw_tickets(Call call, const Multinomial& problem, SampleLaunch& sample, const tops_operand& totals) {
  Dims kept = shape_of(totals);
  kept.back() = 1;
  const auto extreme = [&](const char* op, int n) {
    const tops_operand* found = call.temporary(problem.weights.dtype, kept);
    call.run(op, {&problem.weights}, found, {list_attr("axes", {-1}), flag_attr("keepdims")});
    sample.bind(n, *found);
    return found;
  };
  extreme("min", SampleArgs::kLeast);
  const int64_t bits = problem.ticket_bits();
  const tops_operand bits_operand = scalar_operand(bits);
  const tops_operand* counts = call.temporary(TOPS_INT64, shape_of(totals));
  map(call, {"tickets(x[0], x[1], x[2])", TOPS_FLOAT64}, std::array{counts},
      std::array{&problem.weights, extreme("max", SampleArgs::kGreatest), &bits_operand});
  call.run("cumulative_sum", {counts}, &totals, {axis_attr(totals.rank - 1)});
  sample.bind(SampleArgs::kTable, totals);
  write_row_major(call, *call.output(), [&](const tops_operand& flat) { sample.draw("TicketDraw", flat); });
}

void multinomial(Call call) {
  const Multinomial problem(call);
  SampleLaunch sample(call, 1);
  sample.args.classes = problem.classes;
  sample.args.samples = problem.samples;
  sample.buffers[SampleArgs::kFault] = fault_flag(call);
  const tops_operand& table = *call.temporary(TOPS_INT64, shape_of(problem.weights));
  (problem.is_race ? run_race : draw_tickets)(call, problem, sample, table);
}

constexpr std::array kKernels = {gpu_kernel<integers>("random_integers"),
                                 gpu_kernel<multinomial>("multinomial")};

}  // namespace

void add_sampling(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu

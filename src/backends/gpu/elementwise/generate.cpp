// The ops whose elements follow from their indices: arange and the random ones.
#include "backends/common/general_calls.h"
#include "backends/common/random_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

void arange(Call call) {
  const Range range(call);
  View positions = iota_view(shape_of(*call.output()));
  map(call, {"x[0] + x[1] * x[2]", range.type}, std::array{call.output()},
      std::array{&range.start, positions.operand(), &range.step});
}

void draw(Call call, const char* distribution, const RandomCall& asked, const tops_operand& out) {
  write_row_major(call, out, [&](const tops_operand& flat) {
    const int64_t zero = 0;
    const tops_operand counter = asked.counter != nullptr ? *asked.counter : scalar_operand(zero);
    RandomArgs args = {
        {format_of(flat), format_of(counter)}, {}, contiguous_count(flat), asked.seed, asked.offset};
    for (int n = 0; n < 3; ++n) args.parameters[n] = parameter_format(asked.parameters[n], asked.type);
    // The first thread may have as few as one element.
    launch(call, instance("Random", distribution, type_name(asked.type), single_port(flat, args.count)),
           {ceil_div(args.count + 3, int64_t{4} * kBlockThreads)}, args,
           {buffer_of(flat), buffer_of(counter)});
  });
}

void uniform(Call call) { draw(call, "Uniform", RandomCall::uniform(call), *call.output()); }
void normal(Call call) { draw(call, "Normal", RandomCall::normal(call), *call.output()); }

void dropout(Call call) {
  const DropoutCall asked(call);
  draw(call, "Kept", RandomCall::dropout(call), asked.mask);
  const tops_operand scale = scalar_operand(asked.scale);
  map(call, {"dropout(x[0], x[1], x[2])", asked.working_type()}, std::array{&asked.to},
      std::array{&asked.from, &asked.mask, &scale});
}

constexpr std::array kKernels = {gpu_kernel<arange>("arange"), gpu_kernel<uniform>("random_uniform"),
                                 gpu_kernel<normal>("random_normal"),
                                 gpu_kernel<dropout, dropout>("dropout")};

}  // namespace

void add_generate(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu

// The Fourier and Hadamard transforms. A line that fits a block takes one pass. A longer one takes the stages
// of Stockham's algorithm through global memory, with a whole pass as each stage's butterfly.
#include "ops/fourier/geometry/fourier.h"

#include <cstdlib>

#include "backends/gpu/kernels.h"
#include "backends/gpu/kernels/fourier/arguments.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
#include "layout/lines.h"
#include "ops/fourier/geometry/factors.h"

namespace tops::gpu {
namespace {

// Places are 32-bit, and Bluestein's algorithm more than doubles the length.
constexpr int64_t kMaxLength = int64_t{1} << 29;
// A pass over a part of a line has at least this many lines in a block, so that it reads runs of them.
constexpr int64_t kMinLinesInBlock = 8;

static_assert(kMaxHadamardLine * 2 * sizeof(double) <= kFourierTileBytes);
static_assert(kMaxRadix * kMinLinesInBlock * 2 * sizeof(double) <= kFourierTileBytes);

// The input or the result of a transform.
struct Side {
  View view;
  const tops_operand* factors = nullptr;  // for each place
  bool has_edges = false;
};

class Launcher {
 public:
  Launcher(Call call, const LineTransform& how)
      : call_(call),
        how_(how),
        real_(working_float(call)),
        tile_(kFourierTileBytes / (2 * dtype_size(real_))) {}

  void run(const tops_operand& to, const tops_operand& from) const {
    Side result = {View(to), nullptr, how_.kind == LineTransform::kFromReal};
    Side input = {View(from), nullptr, how_.kind == LineTransform::kToReal};
    const int64_t n = how_.length;
    if (!needs_bluestein(n)) return transform(result, input, how_.axis, n, how_.is_inverse, how_.scale);
    // A convolution with a chirp, as in backends/cpu/fourier/along_line.cpp.
    const int64_t length = convolution_length(n, 8);
    result.factors = input.factors = table(RootArgs::kChirp, n, 2 * n, how_.is_inverse);
    const tops_operand* filter = table(RootArgs::kFilter, length, 2 * n, !how_.is_inverse);
    transform({View(*filter)}, {View(*filter)}, 0, length, false, 1 / static_cast<double>(length));
    const View product = lines_like(result.view, how_.axis, length);
    transform({product, filter}, input, how_.axis, length, false, 1);
    transform(result, {product}, how_.axis, length, true, how_.scale);
  }

 private:
  uint64_t bits_of(double value) const { return parameter_format(value, real_).bits; }

  RootOrder roots_of(int64_t order) const {
    const auto [high, low] = quarter_turn_over(order);
    const double rounded = real_ == TOPS_FLOAT32 ? static_cast<float>(high) : high;
    return {order, bits_of(rounded), bits_of((high - rounded) + low)};
  }

  const tops_operand* table(RootArgs::Table kind, int64_t count, int64_t order, bool conjugates) const {
    const tops_operand* memory = call_.temporary(complex_type(real_), {count});
    const RootArgs args = {roots_of(order), count, kind == RootArgs::kFilter ? order / 2 : count, kind,
                           conjugates ? 1 : 0};
    launch(call_, instance("FillRoots", type_name(real_)), {ceil_div(count, kBlockThreads)}, args,
           {buffer_of(*memory)});
    return memory;
  }

  View lines_like(const View& model, int axis, int64_t length) const {
    Dims shape = model.shape;
    shape[axis] = length;
    return View(*call_.temporary(complex_type(real_), shape));
  }

  // The lengths of the passes: as few as this finds, and about equal.
  Dims passes_of(int64_t length) const {
    if (length <= tile_) return {length};
    const Radices primes = radices_of(length, 1);
    std::array<uint8_t, 32> falling = primes.at;
    std::ranges::sort(falling, std::greater());
    for (int count = 2;; ++count) {
      Dims passes = Dims::filled(count, 1);
      for (int i = 0; i < primes.count; ++i)
        passes[static_cast<int>(std::ranges::min_element(passes) - passes.begin())] *= falling[i];
      if (std::ranges::max(passes) * kMinLinesInBlock <= tile_) return passes;
    }
  }

  void transform(const Side& to, const Side& from, int axis, int64_t length, bool is_inverse,
                 double scale) const {
    const Dims passes = passes_of(length);
    std::array<Side, 2> buffers = {to, to};
    for (int n = 0; n < std::min(passes.rank() - 1, 2); ++n) buffers[n] = {lines_like(to.view, axis, length)};
    int64_t stride = 1;
    for (int n = 0; n < passes.rank(); stride *= passes[n++]) {
      const bool is_last = n == passes.rank() - 1;
      FourierArgs args{};
      args.is_inverse = is_inverse ? 1 : 0;
      args.scale = bits_of(is_last ? scale : 1);
      if (!is_last) args.twiddles = roots_of(length / stride);
      run_pass(args, {is_last ? to : buffers[n % 2], n == 0 ? from : buffers[(n - 1) % 2]}, axis,
               {length / stride / passes[n], passes[n], stride});
    }
  }

  // A pass reads a whole line as [radix, groups, stride], and writes it as [groups, radix, stride].
  struct Stage {
    int64_t groups;
    int64_t radix;
    int64_t stride;
  };

  void describe_lines(FourierArgs& args, std::array<Side, 2>& sides, int axis, Stage stage) const {
    const Lines lines(sides[0].view.shape, axis, {sides[0].view.operand(), sides[1].view.operand()});
    const int batch = lines.nest.rank();
    Dims shape;
    for (int i = 0; i < batch; ++i) shape.push_back(lines.nest.extent(i));
    const std::array group_steps = {stage.radix * stage.stride, stage.stride};
    const std::array place_steps = {stage.stride, stage.groups * stage.stride};
    std::array<Dims, FourierArgs::kOffsets> strides;
    for (const int which : {FourierArgs::kTo, FourierArgs::kFrom}) {
      Side& side = sides[which];
      const int parts = is_complex(side.view.operand()->dtype) ? 2 : 1;
      const int64_t step = lines.steps[which] * parts;
      for (int i = 0; i < batch; ++i) strides[which].push_back(lines.nest.stride(which, i) * parts);
      strides[FourierArgs::kToPlace + which] = Dims::filled(batch, 0);
      for (const int64_t places : {group_steps[which], int64_t{1}}) {
        strides[which].push_back(places * step);
        strides[FourierArgs::kToPlace + which].push_back(places);
      }
      args.sides[which] = {
          place_steps[which] * step,       place_steps[which],    side.view.shape[axis], parts, 0,
          side.factors != nullptr ? 1 : 0, side.has_edges ? 1 : 0};
    }
    strides[FourierArgs::kPower] = Dims::filled(batch, 0);
    for (const int64_t power : {1, 0}) strides[FourierArgs::kPower].push_back(power);
    for (const int64_t extent : {stage.groups, stage.stride}) shape.push_back(extent);

    LoopNest nest(shape);
    for (const Dims& each : strides) nest.add_operand(each);
    nest.sort_by(FourierArgs::kFrom);
    nest.merge();
    nest.pad_to(1);
    describe(nest, args.nest);
    args.lines = nest.count();
    for (const int which : {FourierArgs::kTo, FourierArgs::kFrom}) {
      const int64_t apart = std::abs(nest.stride(which, nest.rank() - 1));
      args.sides[which].is_across = args.lines > 1 && apart < std::abs(args.sides[which].step) ? 1 : 0;
    }
  }

  void run_pass(FourierArgs& args, std::array<Side, 2> sides, int axis, Stage stage) const {
    describe_lines(args, sides, axis, stage);
    const int64_t length = stage.radix;
    args.length = axis_of(length);
    args.lines_in_block = axis_of(std::min<int64_t>({tile_ / length, kBlockThreads, args.lines}));
    args.whole_length = how_.length;
    args.edge_weight = bits_of(how_.edge_weight);
    args.is_hadamard = how_.kind == LineTransform::kHadamard ? 1 : 0;
    BufferList buffers;
    if (args.is_hadamard == 0) {
      args.strides[0] = axis_of(1);
      for (const int radix : radices_of(length, 3)) {
        args.butterflies[args.stages] = axis_of(length / radix);
        args.strides[args.stages + 1] = axis_of(args.strides[args.stages].extent * radix);
        ++args.stages;
      }
      buffers[FourierArgs::kRoots] = buffer_of(*table(RootArgs::kPowers, length, length, false));
    }
    for (const int which : {FourierArgs::kTo, FourierArgs::kFrom}) {
      buffers[which] = buffer_of(*sides[which].view.operand());
      if (sides[which].factors != nullptr)
        buffers[FourierArgs::kToFactors + which] = buffer_of(*sides[which].factors);
    }
    launch(call_, instance("FourierPass", type_name(real_)),
           {ceil_div(args.lines, args.lines_in_block.extent)}, args, buffers);
  }

  Call call_;
  const LineTransform& how_;
  tops_dtype real_;
  int64_t tile_;  // in points
};

void transform_lines(Call call, const tops_operand& to, const tops_operand& from, const LineTransform& how) {
  Launcher(call, how).run(to, from);
}

template <TransformOp Op> void transform(Call call) {
  if (Op != TransformOp::Hadamard && greatest_length(call, Op) > kMaxLength)
    fail(TOPS_ERROR_UNSUPPORTED, "on a GPU a transform's length may be at most 2^29");
  run_transform(call, Op, transform_lines);
}

template <TransformOp Op> constexpr tops_kernel transform_kernel(const char* name) {
  return taking_complex(gpu_kernel<transform<Op>, transform<Op>>(name));
}

constexpr std::array kKernels = {
    transform_kernel<TransformOp::Fft>("fft"), transform_kernel<TransformOp::Ifft>("ifft"),
    transform_kernel<TransformOp::Rfft>("rfft"), transform_kernel<TransformOp::Irfft>("irfft"),
    transform_kernel<TransformOp::Hadamard>("hadamard")};

}  // namespace

void add_fourier(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu

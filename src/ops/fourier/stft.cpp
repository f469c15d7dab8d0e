// The short-time Fourier transform, as one fft of all the windowed frames. The real and the imaginary parts
// of a complex signal are framed apart.
#include "base/checked.h"
#include "ops/common.h"
#include "ops/fourier/geometry/fourier.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum Input { kSignal, kWindow };
enum PadMode { kReflect, kConstant, kReplicate, kCircular };

struct Framing {
  explicit Framing(Call call) : batch(shape_of(*call.input(kSignal))), length(call.attr("n_fft").integer) {
    const tops_operand& x = *call.input(kSignal);
    if (x.rank == 0) fail(TOPS_ERROR_SHAPE, "x must have an axis of samples, but has shape ", batch);
    if (length < 1 || length > kMaxTransformLength)
      fail(TOPS_ERROR_ARGUMENT, "n_fft is ", length, ", but must be from 1 to 2^40");
    const tops_attr* given = call.find_attr("hop_length");
    hop = given != nullptr ? given->integer : std::max<int64_t>(length / 4, 1);
    if (hop < 1) fail(TOPS_ERROR_ARGUMENT, "hop_length is ", hop, ", but must be at least 1");
    const Value window = call.input(kWindow);
    if (window != nullptr && (window->rank != 1 || window->shape[0] < 1 || window->shape[0] > length)) {
      fail(TOPS_ERROR_SHAPE, "window has shape ", shape_of(*window), ", but must be a vector of 1 to ",
           length, " elements, which is n_fft");
    }
    width = window != nullptr ? window->shape[0] : length;
    samples = batch.back();
    batch.pop_back();
    margin = call.flag("center") ? length / 2 : 0;
    mode = static_cast<PadMode>(call.attr("pad_mode").integer);
    const int64_t needed = std::array<int64_t, 4>{margin + 1, 0, 1, margin}[mode];
    if (margin > 0 && samples < needed) {
      fail(TOPS_ERROR_SHAPE, "x has ", samples, " samples, but ", call.attr("pad_mode").string,
           " padding by ", margin, " needs at least ", needed);
    }
    padded = checked_add(samples, 2 * margin, "the padded signal's length");
    if (padded < length)
      fail(TOPS_ERROR_SHAPE, "x has ", samples, " samples, too few for a frame of ", length);
    hop = std::min(hop, padded);  // which changes no frame, and keeps strides in range
    frames = (padded - length) / hop + 1;
    parts = is_complex(x.dtype) ? 2 : 1;
    is_onesided = parts == 1 && !call.flag("twosided");
  }

  int64_t bins() const { return is_onesided ? length / 2 + 1 : length; }
  // Of the window within a frame.
  int64_t start() const { return (length - width) / 2; }

  Dims shape_with(std::initializer_list<int64_t> last) const {
    Dims shape = batch;
    for (const int64_t extent : last) shape.push_back(extent);
    return shape;
  }

  // What lies under the window, in a tensor of whole frames.
  View under_window(const View& whole) const {
    return View(whole).slice(whole.shape.rank() - 1, start(), width);
  }

  Dims batch;
  int64_t length;
  int64_t hop = 0;
  int64_t width = 0;  // of the window
  int64_t samples = 0;
  int64_t margin = 0;  // of padding, at each end
  int64_t padded = 0;
  int64_t frames = 0;
  PadMode mode = kReflect;
  int parts = 1;
  bool is_onesided = true;
};

void infer_stft(Call call) {
  const Framing framing(call);
  const Value window = call.input(kWindow);
  if (window != nullptr && is_complex(window->dtype))
    fail(TOPS_ERROR_TYPE, "window is ", dtype_name(window->dtype), " but must be real");
  const bool is_wide = window != nullptr && window->dtype == TOPS_FLOAT64;
  call.set_output(0, is_wide ? TOPS_COMPLEX128 : complex_type(call.input(kSignal)->dtype),
                  framing.shape_with({framing.bins(), framing.frames}));
}

View part_of(const tops_operand& x, int part) { return is_complex(x.dtype) ? View(x).part(part) : View(x); }

// One part of the padded signal in the working type, as overlapping frames.
View frames_of(Call call, const Framing& framing, int part) {
  View stored = part_of(*call.input(kSignal), part);
  Value signal = Steps(call).widened(stored.operand());
  if (framing.margin > 0) {
    const Value padded = call.temporary(signal->dtype, framing.shape_with({framing.padded}));
    const Dims margin = {framing.margin};
    call.run("pad", {signal}, padded,
             {list_attr("before", margin), list_attr("after", margin),
              string_attr("mode", call.attr("pad_mode").string)});
    signal = padded;
  }
  View frames(*signal);
  const int axis = signal->rank - 1;
  frames.insert(axis, framing.frames).slice(axis + 1, 0, framing.length);
  frames.strides[axis] = framing.frames > 1 ? framing.hop * frames.strides.back() : 0;
  return frames;
}

void stft_forward(Call call) {
  const Framing framing(call);
  const Steps steps(call);
  const Value window = call.input(kWindow) != nullptr ? steps.widened(call.input(kWindow)) : one();
  const Value windowed = call.temporary(framing.parts == 2 ? complex_type(steps.type()) : steps.type(),
                                        framing.shape_with({framing.frames, framing.length}));
  for (int part = 0; part < framing.parts; ++part) {
    View target = part_of(*windowed, part);
    if (framing.width < framing.length) fill(call, *target.operand(), 0);
    call.run("multiply", {framing.under_window(frames_of(call, framing, part)).operand(), window},
             framing.under_window(target).operand());
  }
  const int axis = framing.batch.rank();
  call.run(framing.is_onesided ? "rfft" : "fft", {windowed},
           View(*call.output()).transpose(axis, axis + 1).operand(),
           {string_attr("norm", call.flag("normalized") ? "ortho" : "backward")});
}

// The gradient of the windowed frames, which is doubled if the transform is one-sided.
Value frames_gradient(Call call, const Framing& framing) {
  const tops_dtype real = working_float(call);
  const int axis = framing.batch.rank();
  const Value bins = call.temporary(complex_type(real), framing.shape_with({framing.frames, framing.bins()}));
  call.run("cast", {View(*call.output_grad()).transpose(axis, axis + 1).operand()}, bins);
  // irfft counts each bin twice, but for those that have no mirror image.
  for (int64_t edge = 0; framing.is_onesided && edge < 2 - framing.length % 2; ++edge) {
    View alone = View(*bins).slice(axis + 1, edge * framing.length / 2, 1).part(0);
    call.run("add", {alone.operand(), alone.operand()}, alone.operand());
  }
  const Value frames = call.temporary(framing.is_onesided ? real : bins->dtype,
                                      framing.shape_with({framing.frames, framing.length}));
  const Dims sizes = {framing.length};
  call.run(framing.is_onesided ? "irfft" : "ifft", {bins}, frames,
           {list_attr("sizes", sizes), string_attr("norm", call.flag("normalized") ? "ortho" : "forward")});
  return frames;
}

// Multiplies the frames by the window and adds them where they came from. They are dealt in turn to as many
// layers as keeps them from overlapping, so that one sum over the layers adds them all.
Value overlap_add(Call call, const Framing& framing, const View& frames, Value window) {
  const int64_t signals = element_count(framing.batch);
  const int64_t layers = std::min(framing.frames, ceil_div(framing.width, framing.hop));
  const Value stack = call.temporary(working_float(call), {signals, layers, framing.padded});
  fill(call, *stack, 0);
  const auto deal = [&](int64_t first, int64_t rounds, int64_t each) {
    const int64_t step = frames.strides.back();
    const int64_t frame = framing.length * step;
    View from = frames;
    View to(*stack);
    from.advance(first * frame);
    to.advance(first * framing.hop + framing.start());
    to.shape = from.shape = {signals, rounds, each, framing.width};
    from.strides = {framing.frames * frame, layers * frame, frame, step};
    to.strides = {layers * framing.padded, layers * framing.hop, framing.padded + framing.hop, 1};
    if (each > 0) call.run("multiply", {from.operand(), window}, to.operand());
  };
  const int64_t left_over = framing.frames % layers;
  deal(0, framing.frames / layers, layers);
  deal(framing.frames - left_over, 1, left_over);
  return Steps(call).reduce("sum", stack, 1 << 1);
}

// Adds the gradient of the padding to the samples that it repeats, and writes those.
void fold_margins(Call call, const Framing& framing, Value padded, const tops_operand& to) {
  const int64_t margin = framing.margin;
  for (int end = 0; end < 2 && margin > 0 && framing.mode != kConstant; ++end) {
    View line(*padded);
    if (end == 1) line.flip(2);
    View outside = View(line).slice(2, 0, margin);
    View inside = line.slice(2, margin, 1);
    if (framing.mode == kReflect) inside.slice(2, 1, margin).flip(2);
    if (framing.mode == kCircular) inside.slice(2, framing.samples - margin, margin);
    const Value added =
        framing.mode == kReplicate ? Steps(call).reduce("sum", outside.operand(), 1 << 2) : outside.operand();
    call.run("add", {inside.operand(), added}, inside.operand());
  }
  View samples(*padded);
  samples.advance(margin);
  samples.shape = shape_of(to);
  samples.strides = row_major_strides(framing.shape_with({framing.padded}));
  call.run("cast", {samples.operand()}, &to);
}

void stft_backward(Call call) {
  const Framing framing(call);
  const Steps steps(call);
  const Value frames = frames_gradient(call, framing);
  const double share = framing.is_onesided ? 0.5 : 1;
  const tops_operand factor = scalar_operand(share);
  if (const Value gradient = call.input_grad(kWindow)) {
    Value total = zero();
    for (int part = 0; part < framing.parts; ++part) {
      const Value terms =
          steps.apply("multiply", {framing.under_window(part_of(*frames, part)).operand(),
                                   framing.under_window(frames_of(call, framing, part)).operand()});
      total = steps.apply("add", {total, steps.reduce("sum", terms, all_axes(terms->rank - 1))});
    }
    View vector(*total);
    while (vector.shape.rank() > 1) vector.erase(0);
    steps.finish("multiply", {vector.operand(), &factor}, *gradient);
  }
  const Value gradient = call.input_grad(kSignal);
  if (gradient == nullptr || element_count(shape_of(*gradient)) == 0) return;
  const Value given = call.input(kWindow);
  const Value window = given != nullptr ? steps.apply("multiply", {steps.widened(given), &factor}) : &factor;
  for (int part = 0; part < framing.parts; ++part) {
    const Value padded = overlap_add(call, framing, framing.under_window(part_of(*frames, part)), window);
    fold_margins(call, framing, padded, *part_of(*gradient, part).operand());
  }
}

}  // namespace

void add_stft(Catalogue& catalogue) {
  catalogue.add(
      "fourier",
      {.name = "stft",
       .doc = "The short-time Fourier transform: the fft of each frame of n_fft samples, times the window. A "
              "frame starts every hop_length samples, for as long as a whole one fits.",
       .inputs = {Slot("x", "[..., samples], real or complex.")
                      .gradient({.inputs = bit(kWindow), .input_shapes = bit(kSignal)}),
                  Slot("window",
                       "A real vector of up to n_fft weights. A shorter one lies in the middle of the frame, "
                       "whose other samples are left out. Omitted: n_fft ones.")
                      .optional()
                      .gradient({.inputs = bit(kSignal), .input_shapes = bit(kWindow)})},
       .outputs = {output(
           "[..., bins, frames]. A real x has n_fft / 2 + 1 bins, and a complex one has n_fft. It "
           "is complex128 if an input is float64 or complex128, and otherwise complex64.")},
       .attrs =
           {required(open_attr("n_fft", TOPS_ATTR_INT, "The number of samples in a frame.")),
            open_attr("hop_length", TOPS_ATTR_INT,
                      "The number of samples from one frame to the next. Omitted: n_fft / 4, or 1 if that "
                      "is more."),
            flag("center",
                 "Whether x is padded by n_fft / 2 samples at each end, so that frame t is centred on the "
                 "sample t * hop_length.",
                 true),
            choice("pad_mode", "reflect constant replicate circular",
                   "How that padding is filled, as in pad. For reflect it must be shorter than x, and for "
                   "circular no longer."),
            flag("normalized", "Whether the result is divided by the square root of n_fft."),
            flag("twosided", "Whether a real x gets all n_fft bins too.")},
       .flags = TOPS_OP_TAKES_COMPLEX,
       .bounds = {5, 32},
       .accuracy = "Measured at the sum of the magnitudes of the terms, times 1 + log2 n_fft.",
       .infer = entry<infer_stft>,
       .forward = entry<stft_forward>,
       .backward = entry<stft_backward>});
}

}  // namespace tops::ops

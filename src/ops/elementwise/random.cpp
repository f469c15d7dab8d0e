// Random numbers. formula/random.h defines their stream.
#include <cmath>
#include <limits>

#include "ops/common.h"
#include "ops/elementwise/geometry/sampling.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void check_counter(Call call, int slot) {
  const tops_operand* counter = call.input(slot);
  if (counter == nullptr) return;
  if (counter->rank != 0)
    fail(TOPS_ERROR_SHAPE, "counter must be one number, but has shape ", shape_of(*counter));
  if (counter->dtype != TOPS_INT64)
    fail(TOPS_ERROR_TYPE, "counter must be int64, but is ", dtype_name(counter->dtype));
}

// Returns the result's type.
tops_dtype infer_numbers(Call call) {
  check_counter(call, 0);
  const tops_dtype dtype = asked_type(call, TOPS_FLOAT32);
  if (!is_float(dtype)) fail(TOPS_ERROR_TYPE, "dtype must be a float type, but is ", dtype_name(dtype));
  call.set_output(0, dtype, asked_shape(call));
  return dtype;
}

void check_finite(Call call, std::initializer_list<const char*> names, tops_dtype dtype) {
  for (const char* name : names) {
    const double value = call.attr(name).real;
    if (!(std::abs(value) <= traits(dtype).largest))
      fail(TOPS_ERROR_ARGUMENT, name, " must be a finite ", dtype_name(dtype), ", but is ", value);
  }
}

void infer_uniform(Call call) {
  check_finite(call, {"low", "high"}, infer_numbers(call));
  const double low = call.attr("low").real;
  const double high = call.attr("high").real;
  if (low > high) fail(TOPS_ERROR_ARGUMENT, "low is ", low, ", which is above high, ", high);
}

void infer_normal(Call call) {
  check_finite(call, {"mean", "std"}, infer_numbers(call));
  check_non_negative(call.attr("std"));
}

void infer_dropout(Call call) {
  const tops_operand& x = *call.input(0);
  if (!is_float(x.dtype)) fail(TOPS_ERROR_TYPE, "x must be a float, but is ", dtype_name(x.dtype));
  const double p = call.attr("p").real;
  if (!(p >= 0 && p <= 1)) fail(TOPS_ERROR_ARGUMENT, "p must be from 0 to 1, but is ", p);
  check_counter(call, 1);
  infer_like(call);
  call.set_output(1, TOPS_BOOL, shape_of(x));
}

tops_dtype asked_integer(Call call) {
  const tops_dtype dtype = asked_type(call, TOPS_INT64);
  if (!is_integer(dtype)) fail(TOPS_ERROR_TYPE, "dtype must be an integer type, but is ", dtype_name(dtype));
  return dtype;
}

void infer_integers(Call call) {
  for (const int slot : {0, 1}) {
    const tops_operand* bound = call.input(slot);
    if (bound == nullptr) continue;
    const char* name = slot == 0 ? "low" : "high";
    if (!is_scalar(*bound)) fail(TOPS_ERROR_SLOTS, name, " must be a scalar, but is a tensor");
    if (!is_integer(bound->dtype) || dtype_size(bound->dtype) != 8)
      fail(TOPS_ERROR_TYPE, name, " must be an integer, but is ", dtype_name(bound->dtype));
  }
  check_counter(call, 2);
  const tops_dtype dtype = asked_integer(call);
  [[maybe_unused]] const IntegerRange checked(call, dtype);
  call.set_output(0, dtype, asked_shape(call));
}

void infer_permutation(Call call) {
  check_counter(call, 0);
  const tops_dtype dtype = asked_integer(call);
  const int64_t n = call.attr("n").integer;
  if (n < 0) fail(TOPS_ERROR_ARGUMENT, "n must be 0 or more, but is ", n);
  if (n > 0 && static_cast<int>(std::bit_width(static_cast<uint64_t>(n - 1))) > traits(dtype).digits)
    fail(TOPS_ERROR_ARGUMENT, "n is ", n, ", but ", n - 1, " does not fit ", dtype_name(dtype));
  call.set_output(0, dtype, {n});
}

void permute_by_sorting(Call call) {
  using Limits = std::numeric_limits<int64_t>;
  const tops_operand& out = *call.output();
  const Value keys = call.temporary(TOPS_INT64, shape_of(out));
  call.run("random_integers", {constant<Limits::min()>(), constant<Limits::max()>(), call.input(0)}, keys,
           {flag_attr("endpoint"), call.attr("seed"), call.attr("offset")});
  const Value order = destination_of(call, out, TOPS_INT64, shape_of(out), true);
  call.run("argsort", {keys}, order);
  if (order != &out) call.run("cast", {order}, &out);
}

void infer_multinomial(Call call) {
  constexpr int64_t kMaxClasses = int64_t{1} << 32;
  check_counter(call, 1);
  Dims shape = shape_of(*call.input(0));
  if (call.input(0)->dtype == TOPS_BOOL)
    fail(TOPS_ERROR_TYPE, "weights is bool, but must be numbers; cast it");
  if (shape.rank() == 0 || shape.back() == 0 || shape.back() > kMaxClasses)
    fail(TOPS_ERROR_SHAPE, "weights must have a last axis of 1 to 2^32 classes, but has shape ", shape);
  const Multinomial problem(call);
  if (problem.samples < 0)
    fail(TOPS_ERROR_ARGUMENT, "num_samples must be 0 or more, but is ", problem.samples);
  if (problem.is_race && problem.samples > problem.classes) {
    fail(TOPS_ERROR_ARGUMENT, "num_samples is ", problem.samples, ", but there are ", problem.classes,
         " classes and replacement is not set");
  }
  shape.back() = problem.samples;
  call.set_output(0, TOPS_INT64, shape);
}

constexpr AttrSpec kIntegerType =
    open_attr("dtype", TOPS_ATTR_DTYPE, "An integer type. Omitted: that of the output given, else int64.");
constexpr AttrSpec kSeed = required(open_attr("seed", TOPS_ATTR_INT,
                                              "Selects the stream of random bits. There is no hidden state: "
                                              "one seed, counter and offset always give the same numbers."));
constexpr AttrSpec kOffset =
    integer("offset", 0,
            "The first element's position in the stream; the rest follow in row-major order. It lets several "
            "calls give the parts of one large draw.");

Slot counter() {
  return Slot("counter",
              "One int64, such as the number of a training step. Each value gives unrelated numbers. "
              "Omitted: 0.")
      .optional();
}

Op numbers(const char* name, const char* doc, AttrSpec first, AttrSpec second, double bound,
           const char* accuracy, tops_call_fn infer) {
  return {.name = name,
          .doc = doc,
          .inputs = {counter()},
          .outputs = {Slot("out")},
          .attrs = {kShape,
                    open_attr("dtype", TOPS_ATTR_DTYPE,
                              "A float type. Omitted: that of the output given, else float32."),
                    first, second, kSeed, kOffset},
          .bounds = {bound},
          .accuracy = accuracy,
          .infer = infer};
}

Op random_integers() {
  return {
      .name = "random_integers",
      .doc =
          "Uniformly distributed integers from low up to, but not including, high. Both are scalars. Each "
          "element takes 128 random bits, so every value's chance is within 2^-128 of its share. The values "
          "do not depend on dtype.",
      .inputs = {Slot("low", "Without high, this is high and low is 0."), Slot("high").optional(), counter()},
      .outputs = {Slot("out")},
      .attrs = {kShape, kIntegerType, flag("endpoint", "Whether high is included."), kSeed, kOffset},
      .infer = entry<infer_integers>};
}

Op random_permutation() {
  return {
      .name = "random_permutation",
      .doc =
          "The numbers from 0 to n - 1 in a random order: the one that sorts n random integers of 64 bits. "
          "To shuffle a tensor, give them to take.",
      .inputs = {counter()},
      .outputs = {Slot("out", "[n]")},
      .attrs = {required(open_attr("n", TOPS_ATTR_INT, "How many there are.")), kIntegerType, kSeed, kOffset},
      .infer = entry<infer_permutation>,
      .forward = entry<permute_by_sorting>};
}

Op multinomial() {
  return {.name = "multinomial",
          .doc =
              "Draws classes from each row of weights, with chances in proportion to those. A weight that is "
              "negative or not finite is an error. So is a row with no weight above 0, or with fewer than "
              "num_samples if they are not replaced. The positions in the stream are those of the result's "
              "elements, or of the weights where several samples are drawn without replacement.",
          .inputs = {Slot("weights", "[..., classes]. They need not add up to 1."), counter()},
          .outputs = {Slot("out", "[..., num_samples] int64, in the order in which they were drawn.")},
          .attrs = {integer("num_samples", 1, "How many classes to draw from each row."),
                    flag("replacement", "Whether a class can be drawn again."), kSeed, kOffset},
          .accuracy =
              "Every backend draws the same classes. With replacement or one sample, each weight is first "
              "rounded down by less than 2^-60 classes times the greatest of its row.",
          .infer = entry<infer_multinomial>};
}

}  // namespace

void add_random(Catalogue& catalogue) {
  for (const auto declare : {random_integers, random_permutation, multinomial})
    catalogue.add("random", declare());
  catalogue.add(
      "random",
      numbers("random_uniform",
              "Uniformly distributed numbers from low up to, but not including, high. Both are first rounded "
              "to the result's type.",
              real("low", 0, "The lower bound, included."), real("high", 1, "The upper bound, excluded."), 4,
              "Measured at the greater of |low| and |high|. Every backend gives the same bits.",
              entry<infer_uniform>));
  catalogue.add(
      "random",
      numbers("random_normal",
              "Normally distributed numbers. They lie within 5.7 standard deviations of the mean, or 8.5 in "
              "float64.",
              real("mean", 0, "Their mean."), real("std", 1, "Their standard deviation."), 8,
              "Measured at |mean| + std sqrt(-2 log(1 - u)), for the element's first uniform number u.",
              entry<infer_normal>));
  catalogue.add(
      "random",
      {.name = "dropout",
       .doc = "0 where random_uniform would be below p, and x / (1 - p) elsewhere. Backward draws the same "
              "mask again.",
       .inputs = {Slot("x").gradient({.inputs = bit(1)}).in_place(bit(0)), counter()},
       .outputs = {output().in_place(bit(0)), Slot("mask", "Whether each element was kept.").optional()},
       .attrs = {real("p", 0.5, "The chance that an element is dropped."), kSeed, kOffset},
       .bounds = {2, 2},
       .infer = entry<infer_dropout>});
}

}  // namespace tops::ops

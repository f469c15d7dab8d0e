// Random numbers. formula/random.h defines their stream.
#include <cmath>

#include "ops/common.h"
#include "ops/schema.h"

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

}  // namespace

void add_random(Catalogue& catalogue) {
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

// Pieces of inference and of decompositions that several families share.
#pragma once

#include "base/attr_spec.h"
#include "base/call.h"

namespace tops::ops {

// Fails unless the attribute is 0 or more. NaN is not.
void check_non_negative(const tops_attr& attr);
void check_finite_non_negative(const tops_attr& attr);
// Checks the power p of a p-norm. Far above the allowed range the powers of the elements overflow or
// underflow, and far below it their root has no correct digit left.
void check_power(const tops_attr& attr);

void require_float(const tops_operand& x, const char* name);

// `whose` names what has that shape.
void require_broadcast(const tops_operand& x, const char* name, const Dims& shape, const char* whose);

// Widens `shape`, which is that of the operands in `before`, to cover `x`.
void broadcast_or_fail(Dims& shape, const char* before, const tops_operand& x, const char* name);

// The type that a `dtype` attribute names, or `otherwise`.
tops_dtype dtype_attr_or(Call call, tops_dtype otherwise);

// The same for an op that adds or multiplies: by default x's type if that is a float, else a 64-bit integer.
tops_dtype accumulated_type(Call call);

// And for one that gives a float: by default x's type if that is one, else float32.
tops_dtype float_type(Call call);

// For an op with no input to go by: the `dtype` and `shape` attributes, else those of the output given.
tops_dtype asked_type(Call call, tops_dtype otherwise);
Dims asked_shape(Call call);

// Sets the output of a reduction of the first input.
void set_reduced_output(Call call, tops_dtype dtype);

// The inference of an op whose output has the type and shape of its first input.
void infer_like(Call call);

// The decomposition of a sum or product of floats with an integer result. Kernels compute in the result's
// kind of number, so this casts the input and runs the op again.
void cast_first(Call call);

void fill(Call call, const tops_operand& to, double value);

// The backward of a step function.
void zero_gradients(Call call);

inline constexpr AttrSpec kAllAxes =
    open_attr("axes", TOPS_ATTR_INTS, "The axes to reduce. Omitted: all. An empty list: none.");
inline constexpr AttrSpec kKeepdims =
    flag("keepdims", "Whether the reduced axes stay, with one element each.");

inline constexpr AttrSpec kOnlyAxis =
    open_attr("axis", TOPS_ATTR_INT, "The axis to work along. It may be omitted if x has only one axis.");
inline constexpr AttrSpec kLastAxis = integer("axis", -1, "The axis to work along.");
inline constexpr AttrSpec kAccumulatedType = open_attr(
    "dtype", TOPS_ATTR_DTYPE,
    "The result's type. Omitted: x's type if that is a float, uint64 if it is unsigned, else int64.");
inline constexpr AttrSpec kFloatType = open_attr(
    "dtype", TOPS_ATTR_DTYPE, "The result's float type. Omitted: x's type if that is a float, else float32.");
inline constexpr AttrSpec kShape =
    open_attr("shape", TOPS_ATTR_INTS, "The result's shape. Omitted: that of the output given.");
inline constexpr AttrSpec kReduction =
    choice("reduction", "mean sum none",
           "How the individual losses are combined. With none, they are returned as they are.");
inline constexpr AttrSpec kAllowTf32 = flag(
    "allow_tf32",
    "Whether cuBLASLt or cuDNN may round float32 factors to 11 bits, to use tensor cores. The error bound "
    "then does not hold.");

// Sentences for Op::accuracy. The first is for any op that adds terms, which may cancel.
inline constexpr const char* kAtTerms = "Measured at the sum of the magnitudes of the terms.";
inline constexpr const char* kAtBroadcastTerms =
    "A gradient that is summed over broadcast axes has the error of `sum` on top.";
inline constexpr const char* kByVendor =
    " A vendor's library adds in an order of its own, which may depend on alignment and on the rest of the "
    "batch, and it states no bound.";

}  // namespace tops::ops

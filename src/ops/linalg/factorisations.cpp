// The factorisations and solvers: their schemas and inference. Only kernels factorise, and the decomposition
// here merely brings a call to the form that they take.
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/linalg/geometry/matrices.h"
#include "ops/linalg/gradients.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

// LAPACK and cuSOLVER count in 32 bits, and the workspace of an iteration is up to five times its matrix.
constexpr int64_t kMaxSide = int64_t{1} << 24;
constexpr int64_t kMaxElements = int64_t{1} << 30;
constexpr int64_t kMaxIterated = int64_t{1} << 28;

// The first input, as inference sees it.
class Matrices {
 public:
  explicit Matrices(Call call, int64_t max_elements = kMaxElements, const char* name = "x")
      : call_(call), name_(name), shape_(shape_of(*call.input(0))) {
    if (shape_.rank() < 2)
      fail(TOPS_ERROR_SHAPE, name, " must have rows and columns, but has shape ", shape_);
    rows = rows_of(shape_);
    columns = shape_.back();
    least = std::min(rows, columns);
    type = is_inexact(call.input(0)->dtype) ? call.input(0)->dtype : TOPS_FLOAT32;
    check_size(name, rows, columns, max_elements);
  }

  const Matrices& square() const {
    if (rows != columns) fail(TOPS_ERROR_SHAPE, name_, " must be square, but has shape ", shape_);
    return *this;
  }

  // Sets an output that has these extents for each matrix.
  void give(int slot, tops_dtype dtype, const Dims& extents, const char* what = "a factor") const {
    if (extents.rank() == 2) check_size(what, extents[0], extents[1], kMaxElements);
    Dims shape = batch_of(shape_);
    for (const int64_t extent : extents) shape.push_back(extent);
    call_.set_output(slot, dtype, shape);
  }

  int64_t rows;
  int64_t columns;
  int64_t least;
  tops_dtype type;

 private:
  static void check_size(const char* what, int64_t height, int64_t width, int64_t max_elements) {
    if (height <= kMaxSide && width <= kMaxSide && height * width <= max_elements) return;
    fail(TOPS_ERROR_SHAPE, what, " has matrices of ", height, " by ", width, ", but the limits are ",
         kMaxSide, " for a side and ", max_elements, " elements");
  }

  Call call_;
  const char* name_;
  Dims shape_;
};

void infer_square(Call call) {
  const Matrices x = Matrices(call).square();
  x.give(0, x.type, {x.rows, x.rows});
}

void infer_qr(Call call) {
  const Matrices x(call);
  const int64_t inner = std::string_view(call.attr("mode").string) == "complete" ? x.rows : x.least;
  x.give(0, x.type, {x.rows, inner});
  x.give(1, x.type, {inner, x.columns});
}

void infer_lu(Call call) {
  const Matrices x(call);
  x.give(0, x.type, {x.rows, x.rows});
  x.give(1, x.type, {x.rows, x.least});
  x.give(2, x.type, {x.least, x.columns});
}

void infer_svd(Call call) {
  const Matrices x(call, kMaxIterated);
  if (call->output_count == 1) return x.give(0, part_type(x.type), {x.least});
  const bool is_full = call.flag("full_matrices");
  x.give(0, x.type, {x.rows, is_full ? x.rows : x.least}, "with full_matrices, u");
  x.give(1, part_type(x.type), {x.least});
  x.give(2, x.type, {is_full ? x.columns : x.least, x.columns}, "with full_matrices, vh");
}

template <bool Hermitian> void infer_eigen(Call call) {
  const Matrices x = Matrices(call, kMaxIterated).square();
  x.give(0, Hermitian ? part_type(x.type) : complex_type(x.type), {x.rows});
  if (call->output_count == 2) x.give(1, Hermitian ? x.type : complex_type(x.type), {x.rows, x.rows});
}

void infer_slogdet(Call call) {
  const Matrices x = Matrices(call).square();
  x.give(0, x.type, {});
  x.give(1, part_type(x.type), {});
}

void infer_solve(Call call) {
  const tops_operand& a = *call.input(0);
  const tops_operand& b = *call.input(1);
  const int64_t order = Matrices(call, kMaxElements, "a").square().rows;
  if (b.rank == 0) fail(TOPS_ERROR_SHAPE, "b must be a vector or have rows and columns, but has no axes");
  const LinearSystem system(call);
  const Dims sides = system.columns(b).shape;
  if (rows_of(sides) != order) {
    const char* noun = system.is_vector ? " elements" : system.is_left ? " rows" : " columns";
    fail(TOPS_ERROR_SHAPE, "a has order ", order, " (shape ", shape_of(a), ") but b has ", rows_of(sides),
         noun, " (shape ", shape_of(b), ")");
  }
  Dims shape = batch_of(shape_of(a));
  if (!broadcast_with(shape, batch_of(sides))) {
    fail(TOPS_ERROR_SHAPE, "the batch axes of a (shape ", shape_of(a), ") and of b (shape ", shape_of(b),
         ") do not broadcast");
  }
  for (int axis = std::max(b.rank - 2, 0); axis < b.rank; ++axis) shape.push_back(b.shape[axis]);
  const tops_dtype type = promote(a.dtype, b.dtype);
  call.set_output(0, is_inexact(type) ? type : TOPS_FLOAT32, shape);
}

// Of a matrix with no elements, only a square factor has any, and the determinant is 1.
void factorise_empty(Call call, bool is_determinant) {
  for (int slot = 0; slot < call->output_count; ++slot) {
    const tops_operand& out = *call.output(slot);
    if (element_count(shape_of(out)) == 0) continue;
    fill(call, out, is_determinant && slot == 0 ? 1 : 0);
    if (!is_determinant) fill(call, *diagonal_of(View(out)).operand(), 1);
  }
}

void cast_and_factorise(Call call) {
  const auto* name = static_cast<const char*>(call->data);
  if (element_count(shape_of(*call.input(0))) == 0)
    return factorise_empty(call, std::string_view(name) == "slogdet");
  if (why_not_factorisable(call) == nullptr)
    fail(TOPS_ERROR_UNSUPPORTED, "only a kernel can factorise, and the CPU has one");

  const tops_dtype type = factorisation_type(call);
  std::array<Value, 2> inputs = {};
  std::array<Value, 3> outputs = {};
  AttrList attrs;
  for (int slot = 0; slot < call->input_count; ++slot) {
    const Value x = call.input(slot);
    inputs.at(slot) = x->dtype == type ? x : &row_major_as(call, *x, type);
  }
  for (int slot = 0; slot < call->output_count; ++slot) {
    const Value out = call.output(slot);
    outputs.at(slot) = is_half(out->dtype) ? call.temporary(type, shape_of(*out)) : out;
  }
  for (int i = 0; i < call->op->attr_count; ++i) attrs.add(*call->attrs[i]);
  call.run(name, std::span(inputs).first(call->input_count), std::span(outputs).first(call->output_count),
           attrs.all());
  for (int slot = 0; slot < call->output_count; ++slot) {
    if (outputs.at(slot) != call.output(slot)) call.run("cast", {outputs.at(slot)}, call.output(slot));
  }
}

constexpr const char* kAccuracy =
    "The bound is on the residual, such as a x - b, at the matrix's longer side times the largest magnitude "
    "of "
    "the terms. An element's own error, and a gradient's, grows with the condition number. 16-bit floats are "
    "factorised in float32, but their gradients come from the rounded outputs.";
constexpr const char* kAny = "[..., m, n]. Below, k is the lesser of m and n.";
constexpr const char* kSquare = "[..., n, n]";
constexpr const char* kHermitian =
    "[..., n, n], symmetric or Hermitian. Only one triangle is read, and its gradient is Hermitian too.";
constexpr const char* kDescending = "[..., k], real and in descending order.";
constexpr const char* kAscending = "[..., n], real and in ascending order.";
constexpr const char* kUnordered = "[..., n], complex and in no particular order.";
constexpr AttrSpec kReadsUpper = flag("upper", "Whether the upper triangle is read, instead of the lower.");

Slot factor(const char* name, const char* doc) { return Slot(name, doc).differentiable(); }

// The input of an op whose gradient is computed from all its outputs.
Slot factorised(const char* doc) {
  return Slot("x", doc).gradient({.input_shapes = bit(0), .outputs = ~uint64_t{0}});
}

// That of an op whose gradient needs the vectors that it did not compute.
Slot reread(const char* doc) { return Slot("x", doc).gradient({.inputs = bit(0)}); }

std::vector<Slot> system_slots(const char* b_doc) {
  return {Slot("a", "[..., n, n]. Its batch axes broadcast with those of b.")
              .gradient({.inputs = bit(0), .input_shapes = bit(1), .outputs = bit(0)}),
          Slot("b", b_doc).gradient({.inputs = bit(0), .input_shapes = bit(1)})};
}

}  // namespace

void add_factorisations(Catalogue& catalogue) {
  const auto add = [&](Op op) {
    op.flags = TOPS_OP_TAKES_COMPLEX;
    op.bounds = {16, 64};
    op.accuracy = kAccuracy;
    op.forward = entry<cast_and_factorise>;
    op.data = op.name;
    catalogue.add("linalg", std::move(op));
  };
  add({.name = "cholesky",
       .doc = "The lower triangular L with x = L L^H. A matrix that is not positive definite, or not finite, "
              "gives NaN in every element.",
       .inputs = {factorised(kHermitian)},
       .outputs = {output("[..., n, n], with zeros in the other triangle.")},
       .attrs = {flag("upper", "Whether to read the upper triangle, and give the U with x = U^H U.")},
       .infer = entry<infer_square>,
       .backward = entry<cholesky_backward>});
  add({.name = "qr",
       .doc =
           "x = q r, by Householder reflections. A matrix that is not finite gives NaN. The gradient needs "
           "the first k columns to be independent.",
       .inputs = {factorised(kAny)},
       .outputs = {factor("q", "[..., m, k], with orthonormal columns."),
                   factor("r", "[..., k, n], upper triangular. Its diagonal is real, and may be negative.")},
       .attrs = {choice("mode", "reduced complete", "With complete, q is [..., m, m] and r is [..., m, n].")},
       .infer = entry<infer_qr>,
       .backward = entry<qr_backward>});
  add({.name = "lu",
       .doc =
           "x = p l u, by Gaussian elimination with partial pivoting. A singular matrix is factorised too, "
           "but has no gradient. One that is not finite gives NaN.",
       .inputs = {factorised(kAny)},
       .outputs = {factor("p", "[..., m, m], a permutation matrix. Its gradient has no effect."),
                   factor("l", "[..., m, k], lower triangular, with ones on its diagonal."),
                   factor("u", "[..., k, n], upper triangular.")},
       .infer = entry<infer_lu>,
       .backward = entry<lu_backward>});
  add({.name = "svd",
       .doc =
           "The singular value decomposition, x = u diag(s) vh. The sign or phase of each pair of vectors is "
           "arbitrary. A matrix that is not finite gives NaN. A gradient through the vectors needs distinct "
           "singular values.",
       .inputs = {factorised(kAny)},
       .outputs = {factor("u", "[..., m, m], with orthonormal columns."), factor("s", kDescending),
                   factor("vh", "[..., n, n], with orthonormal rows.")},
       .attrs = {flag("full_matrices", "If false, u is [..., m, k] and vh is [..., k, n].", true)},
       .infer = entry<infer_svd>,
       .backward = entry<svd_backward>});
  add({.name = "svdvals",
       .doc =
           "The singular values, without the cost of svd's vectors. A matrix that is not finite gives NaN.",
       .inputs = {reread(kAny)},
       .outputs = {output(kDescending)},
       .infer = entry<infer_svd>,
       .backward = entry<svdvals_backward>});
  add({.name = "eigh",
       .doc =
           "The eigenvalues and eigenvectors of a symmetric or Hermitian matrix. The sign or phase of each "
           "vector is arbitrary. A matrix that is not finite gives NaN. A gradient through the vectors needs "
           "distinct eigenvalues.",
       .inputs = {factorised(kHermitian)},
       .outputs = {factor("eigenvalues", kAscending),
                   factor("eigenvectors", "[..., n, n], as orthonormal columns.")},
       .attrs = {kReadsUpper},
       .infer = entry<infer_eigen<true>>,
       .backward = entry<eigh_backward>});
  add({.name = "eigvalsh",
       .doc =
           "The eigenvalues of a symmetric or Hermitian matrix, without the cost of eigh's vectors. A matrix "
           "that is not finite gives NaN.",
       .inputs = {reread(kHermitian)},
       .outputs = {output(kAscending)},
       .attrs = {kReadsUpper},
       .infer = entry<infer_eigen<true>>,
       .backward = entry<eigvalsh_backward>});
  add({.name = "eig",
       .doc =
           "The eigenvalues and right eigenvectors of any square matrix. The phase of each vector is "
           "arbitrary. A matrix that is not finite gives NaN. A gradient needs independent vectors, and one "
           "through the vectors needs distinct eigenvalues. A matrix is balanced first, and the bound on the "
           "residual is for the balanced one.",
       .inputs = {factorised(kSquare)},
       .outputs = {factor("eigenvalues", kUnordered),
                   factor("eigenvectors", "[..., n, n], complex, as columns of length 1.")},
       .infer = entry<infer_eigen<false>>,
       .backward = entry<eig_backward>});
  add({.name = "eigvals",
       .doc = "The eigenvalues of any square matrix, without the cost of eig's vectors. A matrix that is not "
              "finite gives NaN.",
       .inputs = {Slot("x", kSquare).gradient({.inputs = bit(0), .outputs = bit(0)})},
       .outputs = {output(kUnordered)},
       .infer = entry<infer_eigen<false>>,
       .backward = entry<eigvals_backward>});
  add({.name = "solve",
       .doc = "The x with a x = b, by LU with partial pivoting. Where a matrix of a is not finite, or is so "
              "singular that a pivot is 0, all of its x is NaN. An infinity or a NaN in b affects only its "
              "column.",
       .inputs = system_slots("[..., n, columns]. Only a b with exactly one axis is a vector."),
       .outputs = {output("[..., n, columns], or [..., n] for a vector.")},
       .infer = entry<infer_solve>,
       .backward = entry<solve_backward>});
  add({.name = "solve_triangular",
       .doc = "The x with a x = b, where only one triangle of a is read. If that is not finite, or has a 0 "
              "on its "
              "diagonal, all of its x is NaN. An infinity or a NaN in b affects only its own system.",
       .inputs =
           system_slots("[..., n, columns], or [..., rows, n] if left is false. With one axis, a vector."),
       .outputs = {output("The shape of b, with the batch axes broadcast.")},
       .attrs = {kReadsUpper, flag("left", "If false, it solves x a = b.", true),
                 flag("unitriangular", "Whether the diagonal is taken to be ones, and is not read.")},
       .infer = entry<infer_solve>,
       .backward = entry<solve_backward>});
  add({.name = "inv",
       .doc =
           "The inverse, by LU with partial pivoting. A matrix that is not finite, or is so singular that a "
           "pivot is 0, gives NaN in every element.",
       .inputs = {factorised(kSquare)},
       .outputs = {output(kSquare)},
       .infer = entry<infer_square>,
       .backward = entry<inv_backward>});
  add({.name = "slogdet",
       .doc = "The determinant, as sign * exp(logabsdet). A matrix with a pivot of 0 gives 0 and -inf, and "
              "has a "
              "gradient of NaN. One that is not finite gives NaN.",
       .inputs = {Slot("x", kSquare).gradient({.inputs = bit(0), .outputs = bit(0)})},
       .outputs = {factor("sign", "[...]: 1, -1 or 0. For a complex matrix, a number of magnitude 1 or 0."),
                   factor("logabsdet", "[...], real.")},
       .infer = entry<infer_slogdet>,
       .backward = entry<slogdet_backward>});
}

}  // namespace tops::ops

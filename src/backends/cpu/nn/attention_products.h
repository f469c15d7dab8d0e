// attention's GEMMs, in which a hidden key must add nothing, although 0 times NaN is NaN.
#pragma once

#include <cmath>

#include "backends/cpu/gemm/panel_product.h"
#include "backends/cpu/nn/contiguous_row.h"

namespace tops::cpu::attention {

using gemm::Extents;
using gemm::kChain;
using gemm::kPanelColumns;
using gemm::kRowsAhead;
using gemm::kTileRows;
using gemm::multiply;
using gemm::padded_rows;
using gemm::Panels;
using gemm::Strided;

template <class T> bool is_finite(Panels<T> x, int64_t rows, int64_t columns) {
  using V = Vec<T>;
  bool has_non_finite = false;
  for_each_vector<T>(0, columns, [&](int64_t column, int64_t lanes) {
    const Panels<T> strip = x.from(0, column);
    V greatest = 0;
    for (int64_t row = 0; row < rows; ++row) greatest = max_magnitude(greatest, load(strip.row(row)));
    has_non_finite = has_non_finite || any(!isfinite(ContiguousRow<T>::inside(lanes, greatest, V(0))));
  });
  return !has_non_finite;
}

// `multiply`, for a right operand that is not all finite. Its finite rows are summed in the usual order, so a
// row that no factor selects changes no bit.
template <class T> class MaskedProduct {
 public:
  MaskedProduct(Scratch& scratch, int64_t max_terms)
      : is_finite_(scratch.take<bool>(max_terms)),
        panel_(scratch.take<T>(std::min(max_terms, kChain) * kPanelColumns<T>)) {}

  // `counts` says whether an element of `a` selects its row of `b`.
  [[gnu::cold]] void multiply(Strided<T> to, Strided<T> a, Panels<T> b, Extents extents, bool (*counts)(T),
                              bool accumulate = false) const {
    for (int64_t k = 0; k < extents.terms; ++k) is_finite_[k] = is_finite(b.from(k, 0), 1, extents.columns);
    multiply_finite_rows(to, a, b, extents, accumulate);
    for (int64_t k = 0; k < extents.terms; ++k) {
      for (int64_t row = 0; !is_finite_[k] && row < extents.rows; ++row) {
        const T factor = *a.at(row, k).data;
        if (!counts(factor)) continue;
        for (int64_t i = 0; i < extents.columns; i += Vec<T>::kLanes)
          store(to.row(row) + i, fma(Vec<T>(factor), load(b.at(k, i)), load(to.row(row) + i)));
      }
    }
  }

 private:
  void multiply_finite_rows(Strided<T> to, Strided<T> a, Panels<T> b, Extents extents,
                            bool accumulate) const {
    for (int64_t first = 0; first == 0 || first < extents.terms; first += kChain) {
      const int64_t terms = std::min(kChain, extents.terms - first);
      for (int64_t column = 0; column < extents.columns; column += kPanelColumns<T>) {
        const int64_t columns = std::min(kPanelColumns<T>, extents.columns - column);
        std::fill_n(panel_, terms * kPanelColumns<T>, T{0});
        for (int64_t k = 0; k < terms; ++k) {
          if (is_finite_[first + k])
            std::copy_n(b.at(first + k, column), columns, panel_ + k * kPanelColumns<T>);
        }
        gemm::multiply(to.at(0, column), a.at(0, first), Panels<T>::of({panel_, kPanelColumns<T>}),
                       {extents.rows, columns, terms}, accumulate || first > 0);
      }
    }
  }

  bool* is_finite_;
  T* panel_;
};

// A hidden key's weight is marked as -0, which tells it from a weight that underflowed.
template <class T> bool is_unmarked(T weight) { return weight != 0 || !std::signbit(weight); }
template <class T> bool is_nonzero(T factor) { return factor != 0; }

}  // namespace tops::cpu::attention

// The bound of the filter. Let x and y be two rows after the quantiser has normalised and centred them. Their
// dot product is at most
//
//   x.scale y.scale (x.q . y.q) + x.error y.norm + x.norm y.error,
//
// by Cauchy-Schwarz, and a pair can only be within its limit if that reaches a term of x plus a term of y
// (their shares):
//
//   euclidean   Both are centred, which changes no distance but keeps clusters far from the origin apart.
//               |x - y|^2 <= T needs x.y >= (|x|^2 - T) / 2 + |y|^2 / 2.
//   cosine      The same, on rows of length 1, with T twice the cosine distance.
//   dot         Only y is centred, on c. A value of at least t needs x.y >= t - x.c.
//
// The limits are on the exact pass's rounded values, so they are first widened by its error bound. Any NaN
// lets the pair through.
#include "backends/cpu/distance/filter.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/distance/filter_products.h"
#include "backends/cpu/distance/integer_kernels.h"

namespace tops::cpu::distance {
namespace {

// Covers the exact pass's error, relative to the sum of the magnitudes of its terms, with a margin.
constexpr double kExactError = 0x1p-17;

template <class Products> class QuantisedFilter final : public Filter {
 public:
  QuantisedFilter(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch)
      : problem_(problem),
        quantiser_(problem.width(), Products::kPerWord, problem.is_cosine(), scratch),
        x_(band_rows, quantiser_.words(), scratch),
        products_(problem, x_, band_rows, shape, scratch),
        bias_(scratch.take<int32_t>(band_rows)),
        along_centre_(scratch.take<double>(band_rows)),
        row_(scratch.take<float>(problem.width())),
        capacity_(max_candidates(shape.rows, shape.columns) + kTileColumns),
        found_{scratch.take<int64_t>(capacity_), scratch.take<int64_t>(capacity_), 0} {}

  void set_band(Range band) override {
    band_ = band;
    band_is_ready_ = false;
  }

  const Candidates* find_candidates(Range x, Range y, const float* limits) override {
    if (!Products::takes(y)) return nullptr;
    if (!band_is_ready_) prepare_band();
    const RowBounds yq = products_.prepare(quantiser_, y);
    const int64_t skipped = x.first - band_.first;
    std::array<float, gemm::kMaxBlockRows> shares;
    for (int64_t row = 0; row < x.count; ++row) shares[row] = share_of(skipped + row, limits[row]);

    found_.count = 0;
    const int64_t most = max_candidates(x.count, y.count);
    const float y_part =
        is_dot() ? 0.0F : -0.5F;  // of |y|^2: its share, negated to go on the side of the bound
    const auto epilogue = [=, this, &shares, xq = RowBounds(x_), bias = bias_](
                              int64_t row, int64_t column, const std::array<Vec<int32_t>, 1>* states) {
      using V = Vec<float>;
      const int64_t i = skipped + row;
      std::array<Mask<float>, gemm::kPanelVectors> ruled_out;
      Mask<float> everywhere;
      TOPS_UNROLL for (int v = 0; v < gemm::kPanelVectors; ++v) {
        const int64_t j = column + v * V::kLanes;
        const V product = V(xsimd::to_float((states[v][0] - bias[i]).raw)) * load(yq.scale + j);
        const V slack = fma(V(xq.norm[i]), load(yq.error + j), y_part * load(yq.squared + j));
        const V bound = fma(product, V(xq.scale[i]), fma(V(xq.error[i]), load(yq.norm + j), slack));
        ruled_out[v] = bound < shares[row];
        everywhere = v == 0 ? ruled_out[v] : everywhere && ruled_out[v];
      }
      if (all(everywhere) || found_.count > most) [[likely]]
        return;
      uint64_t open = 0;
      TOPS_UNROLL for (int v = 0; v < gemm::kPanelVectors; ++v) open |= (!ruled_out[v]).bits()
                                                                        << (v * V::kLanes);
      for (; open != 0 && column + std::countr_zero(open) < y.count; open &= open - 1) {
        found_.i[found_.count] = x.first + row;
        found_.j[found_.count++] = y.first + column + std::countr_zero(open);
      }
    };
    products_.multiply({skipped, x.count}, y, epilogue);
    return found_.count > most ? nullptr : &found_;
  }

 private:
  static constexpr int64_t kTileColumns = gemm::kPanelVectors * kLanes<float>;

  // A pair on its own costs about as much as 12 in the micro-kernel. With few queries, it is their base rows
  // that take the time.
  static int64_t max_candidates(int64_t rows, int64_t columns) {
    return std::max(rows * columns / 12, columns / 2);
  }

  bool is_dot() const { return problem_.metric == MetricId::Dot; }

  void prepare_band() {
    if (!has_centre_) products_.set_centre(quantiser_);
    has_centre_ = true;
    quantiser_.quantise(problem_.x, band_, !is_dot(), 0, x_);
    for (int64_t row = 0; row < band_.count; ++row) {
      bias_[row] = bias_of(row);
      if (is_dot()) along_centre_[row] = along_centre(band_.first + row);
    }
    band_is_ready_ = true;
  }

  // What y's bias adds to each product with this row.
  int32_t bias_of(int64_t row) const {
    if constexpr (Products::kBiasOfY == 0) return 0;
    const auto* bytes = reinterpret_cast<const int8_t*>(x_.q + row * x_.words);
    return Products::kBiasOfY * std::accumulate(bytes, bytes + x_.words * Products::kPerWord, 0);
  }

  // At least x.c plus the part of the exact pass's error that is due to c. The part due to y - c is in the
  // margins.
  double along_centre(int64_t i) const {
    problem_.x.read({i, 1}, {0, problem_.width()}, TOPS_FLOAT32, row_, problem_.width());
    double sum = 0;
    for (int64_t k = 0; k < problem_.width(); ++k) {
      const double term = static_cast<double>(row_[k]) * quantiser_.centre()[k];
      sum += term + kExactError * std::abs(term);
    }
    return sum;
  }

  // The largest squared distance between the quantiser's rows that can give a key within the limit.
  double squared_limit(double limit) const {
    if (problem_.metric == MetricId::Euclidean) return limit * limit * (1 + 2 * kExactError);
    if (problem_.metric == MetricId::SqEuclidean) return limit + std::abs(limit) * kExactError;
    // A normalised row's length errs by half as much as its sum of squares, which takes one rounding for each
    // vector and each lane. That moves a distance of up to 2 by twice as much, and its square by eight times.
    const int64_t roundings = problem_.width() / kLanes<float> + kLanes<float> + 8;
    const double distance = problem_.metric == MetricId::CosineSimilarity ? 1 + limit : limit;
    return 2 * (distance + 2 * kExactError) + 4 * static_cast<double>(roundings) * 0x1p-24;
  }

  float share_of(int64_t row, double limit) const {
    const double share =
        is_dot() ? -limit - along_centre_[row] : (x_.squared[row] - squared_limit(limit)) / 2;
    return static_cast<float>(share - std::abs(share) * 0x1p-20);
  }

  const Problem& problem_;

  Quantiser quantiser_;
  Quantised x_;
  Products products_;
  int32_t* bias_;
  double* along_centre_;
  float* row_;
  int64_t capacity_;
  Candidates found_;
  Range band_;
  bool has_centre_ = false;
  bool band_is_ready_ = false;
};

template <class Fresh, class Stored>
Filter* make_with(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch) {
  // A run may find that the base is a constant, so a plan needs the scratch of both filters.
  if (problem.quantised_y != nullptr || (scratch.is_preparing() && QuantisedBase::suits(problem))) {
    Filter* stored =
        scratch.make<QuantisedFilter<StoredProducts<Stored>>>(problem, band_rows, shape, scratch);
    if (!scratch.is_preparing()) return stored;
  }
  // Quantising a row costs less than packing it for the exact pass.
  constexpr int64_t kMinQueries = gemm::kFewRows + 1;
  if (band_rows < kMinQueries) return nullptr;
  return scratch.make<QuantisedFilter<FreshProducts<Fresh>>>(problem, band_rows, shape, scratch);
}

}  // namespace

bool can_filter(const Problem& problem) {
  // The queries must be quantised too, and narrow rows save too little.
  constexpr int64_t kMinBaseRows = 1024;
  constexpr int64_t kMinWidth = 24;
  const bool works = problem.is_bilinear() && problem.compute == TOPS_FLOAT32 &&
                     problem.result == TOPS_FLOAT32 && problem.width() <= kMaxQuantisedWidth;
  return works && gemm::kHasFastProducts && !has_integer_products(problem) &&
         problem.y.count() >= kMinBaseRows && problem.width() >= kMinWidth;
}

Filter* make_filter(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch) {
  if (!can_filter(problem)) return nullptr;
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vnni) return make_with<Bytes, Bytes>(problem, band_rows, shape, scratch);
#endif
  return make_with<Shorts, SplitBytes>(problem, band_rows, shape, scratch);
}

}  // namespace tops::cpu::distance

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

#include "backends/cpu/distance/integer_kernels.h"
#include "backends/cpu/distance/quantiser.h"
#include "backends/cpu/gemm/dot_instructions.h"
#include "backends/cpu/gemm/macro_kernel.h"

namespace tops::cpu::distance {
namespace {

// Covers the exact pass's error, relative to the sum of the magnitudes of its terms, with a margin.
constexpr double kExactError = 0x1p-17;

struct Shorts : gemm::AddingFold<int32_t, 1> {
  static constexpr int kPerWord = 2;
  static constexpr int kBiasOfY = 0;
  TOPS_INLINE State step(State s, V x, V y) const { return {gemm::add_short_products(s[0], x, y)}; }
};

#ifdef TOPS_AVX512
struct Bytes : gemm::AddingFold<int32_t, 1> {
  static constexpr int kPerWord = 4;
  static constexpr int kBiasOfY = 128;  // the instruction takes one operand as unsigned
  TOPS_INLINE State step(State s, V x, V y) const { return {gemm::add_byte_products(s[0], y, x)}; }
};
#endif

template <class Fold> class QuantisedFilter final : public Filter {
 public:
  QuantisedFilter(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch)
      : problem_(problem),
        quantiser_(problem.width(), Fold::kPerWord, problem.is_cosine(), scratch),
        x_(band_rows, quantiser_.words(), scratch),
        y_(round_up(shape.columns, kTileColumns), quantiser_.words(), scratch),
        x_rows_(as_bytes(x_, band_rows)),
        y_rows_(as_bytes(y_, shape.columns)),
        macro_kernel_(gemm::RowLayout::of<int32_t>(TOPS_UINT8, x_rows_.width()), shape, scratch),
        bias_(scratch.take<int32_t>(band_rows)),
        y_shares_(scratch.take<float>(round_up(shape.columns, kTileColumns))),
        along_centre_(scratch.take<double>(band_rows)),
        row_(scratch.take<float>(problem.width())),
        capacity_(shape.rows * shape.columns / kPairsPerCandidate + kTileColumns),
        found_{scratch.take<int64_t>(capacity_), scratch.take<int64_t>(capacity_), 0} {}

  void set_band(Range band) override {
    band_ = band;
    band_is_ready_ = false;
  }

  const Candidates* find_candidates(Range x, Range y, const float* limits) override {
    if (!band_is_ready_) prepare_band();
    if (y != columns_) prepare_columns(y);
    const int64_t skipped = x.first - band_.first;
    std::array<float, gemm::kMaxBlockRows> shares;
    for (int64_t row = 0; row < x.count; ++row) shares[row] = share_of(skipped + row, limits[row]);

    found_.count = 0;
    const int64_t most = x.count * y.count / kPairsPerCandidate;
    const auto epilogue = [=, this, &shares, xq = x_, yq = y_, bias = bias_, y_shares = y_shares_](
                              int64_t row, int64_t column, const typename Fold::State* states) {
      using V = Vec<float>;
      const int64_t i = skipped + row;
      std::array<Mask<float>, gemm::kPanelVectors> ruled_out;
      Mask<float> everywhere;
      TOPS_UNROLL for (int v = 0; v < gemm::kPanelVectors; ++v) {
        const int64_t j = column + v * V::kLanes;
        const V product = V(xsimd::to_float((states[v][0] - bias[i]).raw)) * load(yq.scale + j);
        const V slack = fma(V(xq.norm[i]), load(yq.error + j), load(y_shares + j));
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
    macro_kernel_.fold({}, x_rows_, {skipped, x.count}, y_rows_, {0, y.count}, epilogue);
    return found_.count > most ? nullptr : &found_;
  }

 private:
  // A pair on its own costs about as much as this many in the micro-kernel.
  static constexpr int64_t kPairsPerCandidate = 12;
  static constexpr int64_t kTileColumns = gemm::kPanelVectors * kLanes<float>;

  static Rows as_bytes(const Quantised& rows, int64_t count) {
    return Rows::contiguous(rows.q, TOPS_UINT8, count, rows.words * int64_t{sizeof(int32_t)});
  }

  bool is_dot() const { return problem_.metric == MetricId::Dot; }

  void prepare_band() {
    if (!has_centre_) quantiser_.find_centre(problem_.y);
    has_centre_ = true;
    quantiser_.quantise(problem_.x, band_, !is_dot(), 0, x_);
    for (int64_t row = 0; row < band_.count; ++row) {
      bias_[row] = bias_of(row);
      if (is_dot()) along_centre_[row] = along_centre(band_.first + row);
    }
    band_is_ready_ = true;
  }

  void prepare_columns(Range y) {
    quantiser_.quantise(problem_.y, y, true, Fold::kBiasOfY, y_);
    const float part = is_dot() ? 0.0F : -0.5F;
    for (int64_t j = 0; j < round_up(y.count, kTileColumns); ++j) y_shares_[j] = part * y_.squared[j];
    macro_kernel_.invalidate();
    columns_ = y;
  }

  // What y's bias adds to each product with this row.
  int32_t bias_of(int64_t row) const {
    if constexpr (Fold::kBiasOfY == 0) return 0;
    const auto* bytes = reinterpret_cast<const int8_t*>(x_rows_.row(row));
    return Fold::kBiasOfY * std::accumulate(bytes, bytes + x_rows_.width(), 0);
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
  Quantised y_;
  Rows x_rows_;
  Rows y_rows_;
  gemm::MacroKernel<Fold> macro_kernel_;
  int32_t* bias_;
  float* y_shares_;  // negated, to go on the side of the bound
  double* along_centre_;
  float* row_;
  int64_t capacity_;
  Candidates found_;
  Range band_;
  Range columns_;
  bool has_centre_ = false;
  bool band_is_ready_ = false;
};

}  // namespace

Filter* make_filter(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch) {
  // Quantising a row costs about as much as computing its distance to ten, on either side; narrow rows save
  // too little.
  constexpr int64_t kMinQueries = 12;
  constexpr int64_t kMinBaseRows = 1024;
  constexpr int64_t kMinWidth = 24;
  const bool works = problem.is_bilinear() && problem.compute == TOPS_FLOAT32 &&
                     problem.result == TOPS_FLOAT32 && problem.width() <= kMaxQuantisedWidth;
  const bool pays = gemm::kHasFastProducts && !has_integer_products(problem) && band_rows >= kMinQueries &&
                    problem.y.count() >= kMinBaseRows && problem.width() >= kMinWidth;
  if (!works || !pays) return nullptr;
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vnni)
    return scratch.make<QuantisedFilter<Bytes>>(problem, band_rows, shape, scratch);
#endif
  return scratch.make<QuantisedFilter<Shorts>>(problem, band_rows, shape, scratch);
}

}  // namespace tops::cpu::distance

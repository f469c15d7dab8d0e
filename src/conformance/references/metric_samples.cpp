#include "conformance/references/metric_samples.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "conformance/references/metrics.h"

namespace tops::conformance {
namespace {

constexpr int64_t kBig = 5000;  // elements

// Beyond the square root of the type's range.
Real huge(tops_dtype type) { return type == TOPS_FLOAT64 ? 1e200L : type == TOPS_FLOAT16 ? 1e3L : 1e25L; }

// What to multiply a row of ordinary numbers by.
Real row_factor(Cloud cloud, tops_dtype type, Random& random) {
  const std::array<Real, 5> factors = {huge(type), 1 / huge(type), 1, 0, ulp(type, 0) * 1000};
  if (cloud == Cloud::Magnitudes) return random.pick(factors);
  return cloud == Cloud::Huge ? factors[0] : cloud == Cloud::Tiny ? factors[1] : 1;
}

Values values_of(Cloud cloud) {
  if (cloud == Cloud::Grid) return Values::Grid;
  if (cloud == Cloud::NotFinite) return Values::RareNan;
  return cloud == Cloud::FullRange ? Values::Special : Values::Ordinary;
}

// Rows lie along the last axis. Arrays made from one `centres` share their clusters.
Array make_cloud(Cloud cloud, tops_dtype type, const Shape& shape, uint64_t centres, Random& random) {
  Array array = random.array(type, shape, values_of(cloud));
  if (!is_float(type) || array.values.empty()) return array;
  const int64_t width = shape.empty() ? 1 : shape.back();
  for (auto row = array.values.begin(); row != array.values.end(); row += width) {
    const Real factor = row_factor(cloud, type, random);
    Random centre(centres + random.below(3));
    // Some rows repeat the centre exactly, and the rest are a few thousand ULPs or less from it.
    const Real spread =
        random.below(4) == 0 ? 0 : std::min<Real>(ulp(type, 1000) * (1 << random.below(12)), 20);
    for (auto value = row; value != row + width; ++value) {
      if (cloud == Cloud::Clustered) *value = 1000 * centre.symmetric() + *value * spread;
      if (cloud == Cloud::Grid && spread == 0) *value = centre.below(2);
      *value *= factor;
    }
  }
  return from_values(type, shape, array.values);
}

Array without_signs(Array array) {
  for (Real& value : array.values) value = std::abs(value);
  return from_values(array.dtype, array.shape, array.values);
}

bool has_metric(const Attrs& attrs, std::string_view name) {
  return Problem{.attrs = attrs}.string("metric", "") == name;
}

std::vector<Attrs> metric_settings() {
  std::vector<Attrs> settings;
  for (const char* name : metric_names()) {
    Attrs& attrs = settings.emplace_back(Attrs{string_attr("metric", name)});
    if (has_metric(attrs, "euclidean")) attrs.clear();  // the default
    if (has_metric(attrs, "minkowski")) attrs.push_back(float_attr("p", 3));
  }
  return settings;
}

// These take the same paths as the settings above, or a slow one in the reference.
std::vector<Attrs> rarer_settings() {
  std::vector<Attrs> settings = {{string_attr("metric", "minkowski")},
                                 {string_attr("metric", "mismatches"), float_attr("eps", 1)}};
  for (const double p : {0.5, 1.0, 1.5, 7.0, static_cast<double>(kInf)}) {
    settings.push_back({string_attr("metric", "minkowski"), float_attr("p", p)});
  }
  return settings;
}

using Visit = std::function<void(const Sample&, Purpose)>;

void vary_data(const Attrs& attrs, const Visit& visit) {
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    for (const Cloud cloud : {Cloud::Ordinary, Cloud::Grid, Cloud::Clustered, Cloud::Huge, Cloud::Tiny}) {
      visit({attrs, type, type, cloud}, Purpose::Data);
    }
    for (const Cloud cloud : {Cloud::Magnitudes, Cloud::NotFinite}) {
      visit({attrs, type, type, cloud, Gradients::None}, Purpose::Data);
    }
  }
  visit({attrs, TOPS_BFLOAT16, TOPS_BFLOAT16, Cloud::Huge}, Purpose::Data);
  visit({attrs, TOPS_FLOAT64, TOPS_FLOAT64, Cloud::Ordinary, Gradients::Differences}, Purpose::Gradients);
}

void vary_types(const Attrs& attrs, const Visit& visit) {
  for (const tops_dtype type : kAllTypes) {
    visit({attrs, type, type, is_float(type) ? Cloud::Ordinary : Cloud::FullRange}, Purpose::Data);
    visit({attrs, type, type, Cloud::Grid}, Purpose::Data);
  }
  constexpr std::pair<tops_dtype, tops_dtype> kMixed[] = {
      {TOPS_FLOAT32, TOPS_FLOAT16}, {TOPS_FLOAT16, TOPS_BFLOAT16}, {TOPS_FLOAT32, TOPS_FLOAT64},
      {TOPS_UINT8, TOPS_FLOAT32},   {TOPS_FLOAT16, TOPS_INT32},    {TOPS_BOOL, TOPS_FLOAT32}};
  for (const auto& [x, y] : kMixed) visit({attrs, x, y, Cloud::Ordinary}, Purpose::Data);
  visit({attrs, TOPS_INT8, TOPS_UINT8, Cloud::FullRange}, Purpose::Data);
  visit({attrs, TOPS_UINT64, TOPS_INT64, Cloud::FullRange}, Purpose::Data);

  constexpr std::pair<tops_dtype, tops_dtype> kResults[] = {{TOPS_FLOAT32, TOPS_FLOAT64},
                                                            {TOPS_FLOAT64, TOPS_FLOAT32},
                                                            {TOPS_FLOAT16, TOPS_FLOAT16},
                                                            {TOPS_INT8, TOPS_BFLOAT16},
                                                            {TOPS_INT8, TOPS_INT32}};
  for (const auto& [type, result] : kResults) {
    Sample sample{attrs, type, type};
    sample.attrs.push_back(dtype_attr("dtype", result));
    visit(sample, Purpose::Data);
  }
}

}  // namespace

Problem Sample::problem(const Shape& x, const Shape& y, Random& random) const {
  const uint64_t centres = random.next();
  Problem made{.attrs = attrs, .gradients = gradients};
  made.inputs = {make_cloud(cloud, x_type, x, centres, random),
                 make_cloud(cloud, y_type, y, centres, random)};
  // Jaccard's sums cancel unless the elements have one sign, and its bound assumes one sign.
  for (Array& input : made.inputs) {
    if (has_metric(attrs, "jaccard")) input = without_signs(std::move(input));
  }
  // Big problems' gradients would take most of a run's time.
  if (count(x) + count(y) > kBig && random.below(2) == 0) made.gradients = Gradients::None;
  return made;
}

void for_each_sample(const Visit& visit) {
  for (const Attrs& attrs : metric_settings()) {
    const tops_dtype type = has_metric(attrs, "bit_hamming") ? TOPS_UINT8 : TOPS_FLOAT32;
    const Cloud cloud =
        has_metric(attrs, "hamming") || has_metric(attrs, "mismatches") ? Cloud::Grid : Cloud::Ordinary;
    visit({attrs, type, type, cloud}, Purpose::Shapes);
    visit({attrs, type, type, cloud}, Purpose::Blocks);
    if (attrs.empty()) {
      for (const tops_dtype other : {TOPS_FLOAT64, TOPS_BFLOAT16, TOPS_UINT8}) {
        visit({attrs, other, other}, Purpose::Shapes);
        visit({attrs, other, other}, Purpose::Blocks);
      }
      for (const Cloud hard : {Cloud::Clustered, Cloud::Grid})
        visit({attrs, type, type, hard}, Purpose::Blocks);
    }
    vary_data(attrs, visit);
    vary_types(attrs, visit);
  }
  for (const Attrs& attrs : rarer_settings()) vary_data(attrs, visit);
}

}  // namespace tops::conformance

// Factors that are hard on a narrow product, and what docs/internals/narrow-products.md promises of its
// result.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace tops::test {

// Rows of a, or columns of b, one after another.
template <class T> struct Lines {
  std::span<const T> operator[](int64_t line) const {
    return std::span(elements).subspan(line * depth, depth);
  }

  int64_t count;
  int64_t depth;
  std::vector<T> elements = std::vector<T>(count * depth);
};

enum class Content { Ordinary, Hostile };

// An ordinary line is normal, or else meets a limit of the 8-bit scheme, with signs that match in a and b.
inline Lines<float> float_lines(int64_t count, int64_t depth, Content content, std::mt19937& engine) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr std::array kScales = {0.0F, 1e-42F, 1e-25F, 1e-12F, 1e11F, 1e25F, 5e37F};
  constexpr std::array kOddities = {kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN(),
                                    std::numeric_limits<float>::max(), 1e-40F};
  std::normal_distribution<float> normal;
  Lines<float> lines = {count, depth};
  for (int64_t line = 0; line < count; ++line) {
    const auto kind = engine() % 10;
    const bool is_scaled = content == Content::Hostile && engine() % 4 == 0;
    const float scale =
        (is_scaled ? kScales[engine() % kScales.size()] : 1) * (engine() % 2 == 0 ? 1.0F : -1.0F);
    float* x = &lines.elements[line * depth];
    for (int64_t k = 0; k < depth; ++k) {
      const std::array<bool, 5> is_one = {true, k % 32 < 2, k % 32 == 0, k % 16 == 0, k % 4 == 1};
      x[k] = scale * (kind < is_one.size() ? static_cast<float>(is_one[kind]) : normal(engine));
    }
    if (content == Content::Hostile && engine() % 5 == 0)
      x[engine() % depth] = kOddities[engine() % kOddities.size()];
  }
  return lines;
}

// Half of the lines hold only the type's ends, where a saturating instruction would show.
template <class T> Lines<T> byte_lines(int64_t count, int64_t depth, std::mt19937& engine) {
  Lines<T> lines = {count, depth};
  for (int64_t n = 0; n < count * depth; ++n) {
    const std::array choices = {static_cast<T>(engine()), std::numeric_limits<T>::min(),
                                static_cast<T>(engine()), std::numeric_limits<T>::max()};
    lines.elements[n] = choices[n / depth % choices.size()];
  }
  return lines;
}

template <class T> std::vector<int32_t> exact_product(const Lines<T>& a, const Lines<int8_t>& b) {
  std::vector<int32_t> sums(a.count * b.count);
  for (int64_t n = 0; n < std::ssize(sums); ++n) {
    for (int64_t k = 0; k < a.depth; ++k) sums[n] += a[n / b.count][k] * b[n % b.count][k];
  }
  return sums;
}

// A line's sizes, and its 8-bit form.
struct Measured {
  Measured(std::span<const float> x, bool is_row) {
    for (const float element : x) {
      largest = std::max<double>(largest, std::abs(element));
      total += std::abs(element);
    }
    is_regular = std::isfinite(total) && largest >= 0x1p-40 && largest <= 0x1p40;
    if (!is_regular) return;
    const auto at = [&](size_t k) { return k < x.size() ? x[k] : 0; };
    const auto two = [&](size_t k) { return at(k) * at(k) + at(k + 16) * at(k + 16); };
    const auto eight = [&](size_t k) { return (two(k) + two(k + 8)) + (two(k + 4) + two(k + 12)); };
    step = static_cast<float>(largest) / 127;
    for (size_t k = 0; k < x.size(); k += 2) {
      if (is_row) step = std::max(step, std::abs(at(k) + at(k + 1)) / 127);
      if (k % 32 < 4) step = std::max(step, std::sqrt(eight(k) + eight(k + 1)) / 179);
    }
    for (const float element : x)
      integers.push_back(static_cast<int32_t>(std::nearbyint(element * (1 / step))));
  }

  double largest = 0;
  double total = 0;
  bool is_regular;
  float step = 0;
  std::vector<int32_t> integers;
};

// The first element of the product that breaks a promise, or nothing. An 8-bit product must have the very
// bits of its definition, which is how all micro-kernels are known to agree.
inline std::string first_fault(const Lines<float>& a, const Lines<float>& b, bool is_int8,
                               std::span<const float> found) {
  std::vector<Measured> columns;
  columns.reserve(b.count);
  for (int64_t j = 0; j < b.count; ++j) columns.emplace_back(b[j], false);
  const auto depth = static_cast<double>(a.depth);
  for (int64_t i = 0; i < a.count; ++i) {
    const Measured x(a[i], true);
    for (int64_t j = 0; j < b.count; ++j) {
      const Measured& y = columns[j];
      const bool has_definition = is_int8 && x.is_regular && y.is_regular;
      double exact = 0;
      double magnitude = 0;
      int32_t sum = 0;
      for (int64_t k = 0; k < a.depth; ++k) {
        const double term = double{a[i][k]} * b[j][k];
        exact += term;
        magnitude += std::abs(term);
        if (has_definition) sum += x.integers[k] * y.integers[k];
      }
      double bound =
          is_int8
              ? (x.largest * y.total + y.largest * x.total) / 88 + depth * x.largest * y.largest / (88 * 88)
              : (0x1p-7 + depth * 0x1p-22) * magnitude + depth * 0x1p-44 * x.largest * y.largest;
      if (!x.is_regular || !y.is_regular) bound = 0x1p-23 * magnitude + 0x1p-149;
      const float value = found[i * b.count + j];
      const auto rounded = static_cast<float>(exact);
      const bool is_right = std::isnan(exact)     ? std::isnan(value)
                            : std::isinf(rounded) ? value == rounded
                                                  : std::abs(value - exact) <= bound;
      if (is_right && (!has_definition || value == static_cast<float>(sum) * y.step * x.step)) continue;
      std::ostringstream text;
      text << "[" << i << ", " << j << "] is " << value << " for " << exact << ", with a bound of " << bound;
      return text.str();
    }
  }
  return "";
}

}  // namespace tops::test

// The metrics, types and data on which every op of the distance family is tried.
#pragma once

#include <functional>

#include "conformance/reference.h"

namespace tops::conformance {

enum class Cloud {
  Ordinary,
  Grid,        // ties, duplicates and zero vectors
  Clustered,   // tight groups far from the origin, where expanding the square cancels
  Huge,        // squares overflow
  Tiny,        // squares underflow
  Magnitudes,  // each row has its own, from subnormal to huge
  NotFinite,
  FullRange  // for integers
};

// One choice of metric, types and data. The op chooses the shapes.
struct Sample {
  Attrs attrs;
  tops_dtype x_type;
  tops_dtype y_type;
  Cloud cloud = Cloud::Ordinary;
  Gradients gradients = Gradients::Analytic;

  Problem problem(const Shape& x, const Shape& y, Random& random) const;
};

// What a sample is there to vary; an op gives it shapes to suit.
enum class Purpose {
  Shapes,    // each of the op's small shapes, in all layouts
  Data,      // one middling shape
  Blocks,    // each of the op's big shapes
  Gradients  // one tiny shape, for finite differences
};

void for_each_sample(const std::function<void(const Sample&, Purpose)>& visit);

}  // namespace tops::conformance

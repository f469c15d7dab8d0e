// What the host hands to the kernels of fourier.h.
#pragma once

namespace tops {
namespace gpu {

// A block holds this many bytes of complex numbers, from at most one line for each thread.
enum { kFourierTileBytes = 16384, kMaxFourierStages = 8 };

// The roots of unity of one order. Their unit is pi / 2 over it, in two parts of the working type.
struct RootOrder {
  int64_t order;
  uint64_t unit_high;
  uint64_t unit_low;
};

struct RootArgs {
  enum Table {
    kPowers,  // entry j is root j
    kChirp,   // it is root j^2
    kFilter   // the same for j of either sign, wrapped around the table, and 0 from `reach` on
  };
  RootOrder roots;
  int64_t count;
  int64_t reach;
  int32_t table;
  int32_t conjugates;
};

// The input or the result of a pass. A place is an element's index in the whole transform, of which a pass's
// lines may be only parts.
struct FourierSide {
  int64_t step;  // in real numbers, as the offsets are
  int64_t place_step;
  int64_t places;  // the later ones are zeros, or are dropped
  int32_t parts;
  int32_t is_across;    // whether neighbouring threads take neighbouring lines
  int32_t has_factors;  // whether a table has a factor for each place
  int32_t has_edges;    // as in LineTransform
};

struct FourierArgs {
  enum { kTo, kFrom, kToFactors, kFromFactors, kRoots };
  enum { kToPlace = 2, kFromPlace, kPower, kOffsets };
  Nest<kOffsets> nest;  // of lines
  FourierSide sides[2];
  int64_t lines;
  Axis length;
  Axis lines_in_block;
  Axis strides[kMaxFourierStages + 1];  // the product of the radices before each stage
  Axis butterflies[kMaxFourierStages];  // in a line
  RootOrder twiddles;  // a line's bin k is multiplied by root k * power, unless the order is 0
  int64_t whole_length;
  uint64_t scale;
  uint64_t edge_weight;
  int32_t stages;
  int32_t is_inverse;
  int32_t is_hadamard;
};

}  // namespace gpu
}  // namespace tops

// The Fourier and Hadamard transforms on the CPU. docs/internals/fourier.md explains how they work.
//
//   tile.h             This file: the transform of a tile, which holds a short line in each lane
//   roots.h            tables of roots of unity
//   strips.h           moving lines between memory and a tile
//   plan.h             how a line is transformed, which depends on its length alone
//   across_lines.cpp   the kernels, and the driver that gives each lane a line
//   along_line.cpp     the driver that spreads one line over the lanes, and over threads; Bluestein's
//   algorithm
//
// Tables lie in the call's scratch memory, so calls share nothing.
#pragma once

#include "backends/cpu/fourier/roots.h"
#include "ops/fourier/geometry/factors.h"

namespace tops::cpu {

// An FFT in place, by decimation in frequency. No prime factor of the length may be above kMaxRadix.
template <class T> class TileFft {
 public:
  TileFft() = default;
  TileFft(Scratch& scratch, int64_t points);

  // Transforms `columns` interleaved tiles.
  void run(Point<T>* tile, int64_t columns = 1) const;

  // Where that leaves a bin.
  int64_t position(int64_t bin) const { return slots[2 * bin] >> 1; }

  int64_t length = 1;
  int32_t* slots = nullptr;  // for each part of each bin, the vector that holds it

 private:
  Radices radices_;
  Roots<T> roots_;
};

template <class T> void hadamard_of_tile(Vec<T>* tile, int64_t length);

}  // namespace tops::cpu

// The part of a .npy file that comes before the elements. See numpy.lib.format for the format.
#pragma once

#include <tensorops/tensorops.h>

#include <string>
#include <string_view>

#include "base/dims.h"
#include "io/file.h"

namespace tops::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  tops_dtype dtype = TOPS_DTYPE_NONE;
  bool swapped = false;  // the bytes of each element are in the other order than this machine's
  bool column_major = false;
  Dims shape;
};

// Leaves `file` at the first element.
NpyHeader read_npy_header(Input& file);

// For row-major elements in this machine's byte order.
std::string format_npy_header(tops_dtype dtype, const Dims& shape);

}  // namespace tops::io

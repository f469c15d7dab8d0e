// The values of GGUF's metadata, to and from the packed form that _gguf.py reads and makes.
//
// A packed value is a tuple of the items' type, whether it is an array, and the items. Those are the bytes of
// numbers, or else a tuple of strings or of packed values. Strings come as `str`, and are given as `bytes`.
#pragma once

#include <tensorops/io.h>

#include <deque>
#include <vector>

#include "errors.h"

namespace tops::python {

nb::tuple packed_value(const tops_gguf_value& value);

// It points into `packed`, which nothing can change.
class GgufValues {
 public:
  explicit GgufValues(const nb::tuple& packed);
  GgufValues(const GgufValues&) = delete;
  GgufValues& operator=(const GgufValues&) = delete;

  const tops_gguf_value* const* data() const { return pointers_.data(); }

 private:
  const std::vector<tops_gguf_value>& unpack_all(const nb::tuple& packed);
  tops_gguf_value unpack(const nb::tuple& packed);

  std::deque<std::vector<tops_gguf_value>> arrays_;
  std::deque<std::vector<const char*>> texts_;
  std::deque<std::vector<int64_t>> lengths_;
  std::vector<const tops_gguf_value*> pointers_;
};

}  // namespace tops::python

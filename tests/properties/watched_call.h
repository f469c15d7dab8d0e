// A call through the C API, watched for everything but the values that it computes.
#pragma once

#include <functional>
#include <stdexcept>

#include "properties/placed.h"

namespace tops::conformance {

class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Answer {
  tops_code code = TOPS_OK;
  Arrays results{};  // absent where there is none; with no elements if it is shape-only
};

// Takes the array of results.
using RawCall = std::function<tops_error*(tops_tensor**)>;

// Throws a Fault if the call writes anything but its results' elements, or anything at all when it is
// refused. Afterwards all memory is as it was.
Answer watch(const char* op, const Entries& operands, const Entries& results, const RawCall& call);

std::vector<tops_tensor*> handles_of(const Entries& entries);
std::string to_text(const Entries& entries);

}  // namespace tops::conformance

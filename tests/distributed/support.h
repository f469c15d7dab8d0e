// One rank of a job, on the device that TEST_DEVICE names.
#pragma once

#include <tensorops/communicator.h>

#include "graph/support.h"

namespace tops::test {

class Communicator {
 public:
  explicit Communicator(tops_communicator_options options = {});
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { tops_communicator_release(number); }

  Command command(const char* op, Attrs attrs = {}) const;
  // On the test's stream.
  Tensor run(const char* op, const Tensor& x, const Attrs& attrs = {}, const Tensor& out = {}) const;

  tops_communicator number = TOPS_ALONE;
  int rank = 0;
  int size = 0;
};

const Communicator& world();
const Stream& stream();
bool is_on_cpu();

Tensor to_device(const Tensor& x);
// Waits for the stream.
Tensor to_host(const Tensor& x);

inline Attrs reduction(const char* name) { return {string_attr("reduction", name)}; }

}  // namespace tops::test

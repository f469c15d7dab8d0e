// Calls that involve a device: keeping their memory alive, and moving operands between devices.
#pragma once

#include <vector>

#include "dispatch/frame.h"

namespace tops {

// For an operand that came from the caller or that the call created, never a kernel's or a converted scalar.
inline const tops_tensor& as_tensor(const tops_operand& x) { return static_cast<const tops_tensor&>(x); }

// Runs the op `copy` as a caller's call would, with all of its checks.
void run_copy(tops_stream& stream, const tops_tensor& from, tops_tensor& to, Workspace* workspace = nullptr);

// Copies between tensors of one type and shape on different devices, with any strides, in `stream`'s order.
void transfer(tops_stream& stream, const tops_tensor& from, const tops_tensor& to);

// Whether a checked forward call is a `copy` that `transfer` can do alone.
bool is_plain_transfer(const Frame& frame);

// Keeps a call's tensors alive for its queued work, and swaps those on other devices for tensors on the
// stream's. Entries that are null or not foreign stay as they are.
class Staging {
 public:
  explicit Staging(Frame& frame) : frame_(frame), hold_(frame.stream) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  void hold(const tops_tensor* tensor) { hold_.add(tensor); }

  void read(const tops_operand*& entry);
  void read_shape(const tops_operand*& entry);
  void write(const tops_operand*& entry);
  void read_and_write(const tops_operand*& entry);

  // Moves what was written to where it belongs.
  void finish();

 private:
  struct Written {
    const tops_tensor* local;
    const tops_tensor* foreign;
  };

  const tops_tensor* keep(TensorRef tensor);

  Frame& frame_;
  tops_stream::Hold hold_;
  std::vector<Written> written_;
};

}  // namespace tops

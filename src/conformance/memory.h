// Copies test buffers to a device and back. No other part of the runner knows how.
#pragma once

#include <memory>

#include "client/handles.h"
#include "conformance/layout.h"

namespace tops::conformance {

// An image's buffer on a stream's device, guards included.
class Memory {
 public:
  // Both must outlive this.
  Memory(const Image& image, const client::Stream& stream);

  // The array that lies in the buffer.
  client::Tensor tensor(bool read_only) const;
  // Puts back the image's bytes.
  void restore();
  Bytes fetch() const;

 private:
  const Image* image_;
  const client::Stream* stream_;
  std::shared_ptr<uint8_t> host_;  // on the CPU, where no op under test has a part in a transfer
  client::Tensor remote_;          // anywhere else
};

// The elements of a row-major tensor on the stream's device.
std::vector<Bits> fetch_elements(const client::Tensor& tensor, const client::Stream& stream);

}  // namespace tops::conformance

#include "conformance/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

namespace tops::conformance {
namespace {

bool is_on_cpu(const client::Stream& stream) {
  return std::strcmp(tops_device_name(tops_stream_device(stream.get())), "cpu") == 0;
}

std::shared_ptr<uint8_t> allocate_aligned(size_t size) {
  constexpr std::align_val_t kAlignment{64};
  return {static_cast<uint8_t*>(::operator new(size, kAlignment)),
          [](uint8_t* bytes) { ::operator delete(bytes, kAlignment); }};
}

// Guards show a stray write but not a stray read. Here a read past the end stops the program.
std::shared_ptr<uint8_t> allocate_fenced(size_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (size + page - 1) / page * page;
  void* pages = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  uint8_t* fence = static_cast<uint8_t*>(pages) + usable;
  std::shared_ptr<uint8_t> bytes(fence - size, [=](uint8_t*) { munmap(pages, usable + page); });
  if (mprotect(fence, page, PROT_NONE) != 0) throw std::bad_alloc();
  return bytes;
}

client::Tensor wrap(Bytes& bytes) {
  return client::Tensor::wrap(bytes.data(), TOPS_UINT8, {std::ssize(bytes)});
}

void transfer(const client::Tensor& from, const client::Tensor& to, const client::Stream& stream) {
  client::Command(TOPS_BUILT_IN "copy").forward({from}, {to}, stream);
  stream.wait();
}

// A view of the device memory that starts `offset` bytes into `tensor`.
client::Tensor view(const client::Tensor& tensor, int64_t offset, tops_dtype dtype, const Shape& shape,
                    const Shape& strides, bool read_only) {
  const tops_wrap_options options{sizeof(tops_wrap_options),
                                  read_only ? 1 : 0,
                                  tops_tensor_device(tensor.get()),
                                  tops_tensor_byte_offset(tensor.get()) + offset,
                                  nullptr,
                                  nullptr};
  return client::Tensor::wrap(tops_tensor_data(tensor.get()), dtype, shape, strides, &options);
}

Bytes download(const client::Tensor& tensor, const client::Stream& stream) {
  Bytes bytes(tensor.count() * size_of(tensor.dtype()));
  if (bytes.empty()) return bytes;
  if (is_on_cpu(stream)) {
    std::memcpy(bytes.data(), tops_tensor_data(tensor.get()), bytes.size());
  } else {
    transfer(view(tensor, 0, TOPS_UINT8, {std::ssize(bytes)}, {}, true), wrap(bytes), stream);
  }
  return bytes;
}

}  // namespace

Memory::Memory(const Image& image, const client::Stream& stream) : image_(&image), stream_(&stream) {
  if (is_on_cpu(stream)) {
    host_ = (image.fenced() ? allocate_fenced : allocate_aligned)(image.bytes().size());
  } else {
    remote_ =
        client::Tensor::create(TOPS_UINT8, {std::ssize(image.bytes())}, tops_stream_device(stream.get()));
  }
  restore();
}

client::Tensor Memory::tensor(bool read_only) const {
  const Image& image = *image_;
  if (!host_) return view(remote_, image.origin(), image.dtype(), image.shape(), image.strides(), read_only);
  const tops_wrap_options options{sizeof(tops_wrap_options), read_only ? 1 : 0, nullptr, 0, nullptr, nullptr};
  return client::Tensor::wrap(host_.get() + image.origin(), image.dtype(), image.shape(), image.strides(),
                              &options);
}

void Memory::restore() {
  if (host_) {
    std::memcpy(host_.get(), image_->bytes().data(), image_->bytes().size());
  } else {
    Bytes bytes = image_->bytes();
    transfer(wrap(bytes), remote_, *stream_);
  }
}

Bytes Memory::fetch() const {
  return host_ ? Bytes(host_.get(), host_.get() + image_->bytes().size()) : download(remote_, *stream_);
}

std::vector<Bits> fetch_elements(const client::Tensor& tensor, const client::Stream& stream) {
  const Bytes bytes = download(tensor, stream);
  const size_t size = size_of(part_type(tensor.dtype()));
  std::vector<Bits> bits(bytes.size() / size);
  for (size_t i = 0; i < bits.size(); ++i) std::memcpy(&bits[i], &bytes[i * size], size);
  return bits;
}

}  // namespace tops::conformance

#include "contents.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "commands.h"
#include "gil.h"
#include "stream.h"

namespace tops::python {
namespace {

constexpr int64_t kSmallBytes = 32 << 10;
constexpr int kMaxRank = 16;

// From the first element, in bytes.
struct Span {
  explicit Span(const tops_tensor* x) {
    if (tops_tensor_count(x) == 0) return;
    const int64_t size = end = tops_dtype_size(tops_tensor_dtype(x));
    for (int axis = tops_tensor_rank(x); axis-- > 0;) {
      const int64_t reach = (tops_tensor_shape(x)[axis] - 1) * tops_tensor_strides(x)[axis] * size;
      (reach < 0 ? begin : end) += reach;
    }
  }

  size_t size() const { return end - begin; }
  const char* start_in(const tops_tensor* x) const {
    return static_cast<const char*>(tops_tensor_data(x)) + begin;
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// A change to any one word changes the result.
class Hash {
 public:
  void add(const char* bytes, int64_t count) {
    Words words;
    for (; count >= kBlock; count -= kBlock, bytes += kBlock) {
      std::memcpy(words.data(), bytes, kBlock);
      for (size_t i = 0; i < words.size(); ++i) lanes_[i] = mix(lanes_[i], words[i]);
    }
    for (; count > 0; count -= kWord, bytes += kWord) {
      uint64_t word = 0;
      std::memcpy(&word, bytes, std::min(count, kWord));
      lanes_[0] = mix(lanes_[0], word);
    }
  }

  uint64_t result() const {
    uint64_t all = 0;
    for (const uint64_t lane : lanes_) all = mix(all, lane);
    return all;
  }

 private:
  using Words = std::array<uint64_t, 8>;
  static constexpr int64_t kBlock = sizeof(Words);
  static constexpr int64_t kWord = sizeof(uint64_t);

  // The constant keeps a run of zeros from leaving the state as it is.
  static uint64_t mix(uint64_t state, uint64_t word) {
    return std::rotl((state ^ word) * 0x9e3779b97f4a7c15, 29) + 1;
  }

  Words lanes_ = {};
};

// The elements as runs of adjacent bytes, in the order of memory. One that an axis repeats counts once.
class Runs {
 public:
  explicit Runs(const tops_tensor* x)
      : start_(Span(x).start_in(x)), run_bytes_(tops_dtype_size(tops_tensor_dtype(x))) {
    for (int axis = tops_tensor_rank(x); axis-- > 0;) {
      const int64_t extent = tops_tensor_shape(x)[axis];
      const int64_t stride = tops_tensor_strides(x)[axis];
      if (extent > 1 && stride != 0) axes_[rank_++] = {std::abs(stride) * run_bytes_, extent};
    }
    std::ranges::sort(std::span(axes_).first(rank_), {}, &Axis::step);
    for (; first_ < rank_ && axes_[first_].step == run_bytes_; ++first_) run_bytes_ *= axes_[first_].extent;
  }

  void add_all(Hash& hash) const { add_block(hash, start_, rank_); }

  void add_sample(Hash& hash) const {
    constexpr int64_t kPieces = 64;
    constexpr int64_t kPieceBytes = 64;
    const int64_t length = std::min(kPieceBytes, run_bytes_);
    for (int64_t piece = 0; piece < kPieces; ++piece) {
      const auto share = [&](int64_t last) { return last * piece / (kPieces - 1); };
      const char* at = start_ + share(run_bytes_ - length);
      for (int axis = first_; axis < rank_; ++axis) at += share(axes_[axis].extent - 1) * axes_[axis].step;
      hash.add(at, length);
    }
  }

 private:
  struct Axis {
    int64_t step;
    int64_t extent;
  };

  void add_block(Hash& hash, const char* at, int rank) const {
    if (rank == first_) return hash.add(at, run_bytes_);
    const Axis& axis = axes_[rank - 1];
    for (int64_t i = 0; i < axis.extent; ++i) add_block(hash, at + i * axis.step, rank - 1);
  }

  const char* start_;
  int64_t run_bytes_;
  std::array<Axis, kMaxRank> axes_;
  int first_ = 0;  // the axes before this one are within a run
  int rank_ = 0;
};

}  // namespace

bool is_small(const tops_tensor* x) { return is_cpu(tops_tensor_device(x)) && Span(x).size() <= kSmallBytes; }

TensorRef snapshot(const tops_tensor* x) {
  const Span span(x);
  if (span.size() == 0) return retain(x);
  const auto release = [](void* bytes) { operator delete(bytes); };
  std::unique_ptr<void, decltype(release)> bytes(operator new(span.size()));
  std::memcpy(bytes.get(), span.start_in(x), span.size());
  const tops_wrap_options options = {sizeof options, 1, nullptr, 0, release, bytes.get()};
  TensorRef copy = make(tops_tensor_wrap, static_cast<char*>(bytes.get()) - span.begin, tops_tensor_dtype(x),
                        tops_tensor_rank(x), tops_tensor_shape(x), tops_tensor_strides(x), &options);
  std::ignore = bytes.release();
  return copy;
}

bool has_same_bytes(const tops_tensor* x, const tops_tensor* earlier) {
  const Span span(x);
  return span.size() == 0 || std::memcmp(span.start_in(x), span.start_in(earlier), span.size()) == 0;
}

TensorRef copy_on(tops_stream* stream, const tops_tensor* x) {
  static const CommandRef& copy = *new CommandRef(Attributes().create_command(TOPS_BUILT_IN "copy"));
  tops_tensor* made = nullptr;
  without_gil([&] { return tops_forward(copy.get(), stream, &x, 1, &made, 1, 0); });
  return TensorRef(made);
}

intptr_t address_of(const tops_tensor* x) {
  return reinterpret_cast<intptr_t>(tops_tensor_data(x)) + tops_tensor_byte_offset(x);
}

bool is_same_view(const tops_tensor* a, const tops_tensor* b) {
  const int rank = tops_tensor_rank(a);
  return tops_tensor_data(a) == tops_tensor_data(b) && address_of(a) == address_of(b) &&
         tops_tensor_dtype(a) == tops_tensor_dtype(b) && rank == tops_tensor_rank(b) &&
         std::equal(tops_tensor_shape(a), tops_tensor_shape(a) + rank, tops_tensor_shape(b)) &&
         std::equal(tops_tensor_strides(a), tops_tensor_strides(a) + rank, tops_tensor_strides(b));
}

AddressRange AddressRange::of(const tops_tensor* x) {
  const Span span(x);
  return {address_of(x) + span.begin, address_of(x) + span.end};
}

Fingerprint::Fingerprint(const tops_tensor* x, Coverage coverage) {
  const bool is_few = is_small(x);
  coverage_ = is_few ? Coverage::All : coverage;
  keeps_bytes_ = is_few && tops_tensor_is_contiguous(x) != 0;
  renew(x);
}

uint64_t Fingerprint::hash_of(const tops_tensor* x) const {
  Hash hash;
  if (tops_tensor_count(x) > 0) coverage_ == Coverage::All ? Runs(x).add_all(hash) : Runs(x).add_sample(hash);
  return hash.result();
}

bool Fingerprint::matches(const tops_tensor* x) const {
  if (!keeps_bytes_) return hash_of(x) == hash_;
  return bytes_.empty() || std::memcmp(tops_tensor_data(x), bytes_.data(), bytes_.size()) == 0;
}

void Fingerprint::renew(const tops_tensor* x) {
  if (!keeps_bytes_) {
    hash_ = hash_of(x);
  } else if (tops_tensor_count(x) > 0) {
    bytes_.assign(static_cast<const char*>(tops_tensor_data(x)), Span(x).size());
  }
}

}  // namespace tops::python

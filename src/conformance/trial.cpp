#include "conformance/trial.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "conformance/memory.h"

namespace tops::conformance {
namespace {

// A stray read of an operand's guard gives a NaN, which spreads.
constexpr uint8_t kOperandFiller = 0xff;
constexpr uint8_t kResultFiller = 0xa5;

bool same_elements(const Array& a, const Array& b) { return a.shape == b.shape && a.bits == b.bits; }

}  // namespace

Target::Target(const tops_backend_info& backend)
    : name(backend.name),
      flushes_subnormals((backend.flags & TOPS_BACKEND_FLUSHES_SUBNORMALS) != 0),
      is_vendor((backend.flags & TOPS_BACKEND_VENDOR) != 0) {
  const tops_device* device = nullptr;
  client::check(tops_device_find(backend.device_type, &device));
  // On other devices the thread count means nothing, and this checks that runs repeat.
  for (const int32_t threads : {1, 2, 5}) streams.emplace_back(threads, device);
}

Call forward_call(const Problem& problem) {
  Call call{&problem};
  for (const Array& input : problem.inputs) call.inputs.push_back({input ? &input : nullptr});
  call.results.resize(tops_op_describe(client::built_in_op(problem.op))->output_count, {true});
  call.results[0].start = problem.output;
  return call;
}

client::Command command_for(const Problem& problem, const char* backend) {
  client::Attrs attrs;
  for (const Attr& attr : problem.attrs) {
    attrs.push_back(
        {sizeof(tops_attr), attr.type, attr.name, attr.integer, attr.real, attr.string, attr.list.data(),
         attr.type == TOPS_ATTR_FLOATS ? std::ssize(attr.reals) : std::ssize(attr.list), attr.reals.data()});
  }
  return client::Command(client::qualified(problem.op).c_str(), attrs, backend);
}

client::Tensor placeholder(const Array& array) {
  if (!array.is_scalar) return client::Tensor::shape_only(array.dtype, array.shape);
  const Bits bits = array.bits[0];
  if (array.dtype == TOPS_BOOL) return client::Tensor::scalar_bool(bits != 0);
  if (array.dtype == TOPS_INT64) return client::Tensor::scalar_int(static_cast<int64_t>(bits));
  if (array.dtype == TOPS_UINT64) return client::Tensor::scalar_uint(bits);
  if (array.dtype == TOPS_FLOAT64) return client::Tensor::scalar_float(std::bit_cast<double>(bits));
  return client::Tensor::scalar_complex(std::bit_cast<double>(bits), std::bit_cast<double>(array.bits[1]));
}

// A trial's buffers on one device.
class Trial::Run {
 public:
  Run(const Trial& trial, const Target& target)
      : call_(*trial.call_), buffers_(trial.buffers_), target_(target) {
    for (const Buffer& buffer : buffers_) memories_.emplace_back(buffer.image, target.streams[0]);
  }

  Outcome outcome() {
    Outcome outcome;
    try {
      repeat(outcome);
    } catch (const client::Error& error) {
      outcome.code = error.code();
      outcome.message = error.what();
    }
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Image& image = buffers_[i].image;
      const bool is_read = buffers_[i].result < 0;
      if (!is_read && outcome.code == TOPS_OK) continue;
      const Bytes state = memories_[i].fetch();
      if (is_read) {
        if (state != image.bytes()) outcome.fault = "it changed an operand";
        continue;
      }
      // An error that only the wait reports leaves the results unspecified, but not what lies around them.
      const bool is_intact = is_waiting_ ? image.broken_guard(state).empty() : state == image.bytes();
      if (!is_intact) outcome.fault = "it wrote what it may not, and then failed: " + outcome.message;
    }
    return outcome;
  }

 private:
  // All that one call wrote.
  struct Written {
    std::vector<Bytes> buffers;
    Arrays allocated;
  };

  void repeat(Outcome& outcome) {
    const client::Command command = command_for(*call_.problem, target_.name);
    Written first = call_once(command, target_.streams[0]);
    for (size_t i = 1; i < target_.streams.size(); ++i) {
      for (size_t b = 0; b < buffers_.size(); ++b) {
        if (buffers_[b].result >= 0) memories_[b].restore();
      }
      const Written again = call_once(command, target_.streams[i]);
      if (again.buffers == first.buffers && std::equal(again.allocated.begin(), again.allocated.end(),
                                                       first.allocated.begin(), same_elements)) {
        continue;
      }
      outcome.fault = "the bits on " + std::to_string(tops_stream_threads(target_.streams[i].get())) +
                      " threads differ from those on one";
    }
    collect(std::move(first), outcome);
  }

  void collect(Written written, Outcome& outcome) const {
    outcome.results = std::move(written.allocated);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].result < 0) continue;
      const Image& image = buffers_[i].image;
      outcome.results[buffers_[i].result] = {image.dtype(), image.shape(),
                                             image.elements(written.buffers[i])};
      const std::string guard = image.broken_guard(std::move(written.buffers[i]));
      if (!guard.empty()) outcome.fault = "it overwrote " + guard;
    }
  }

  Written call_once(const client::Command& command, const client::Stream& stream) {
    client::Tensors given(call_.results.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].result >= 0) given[buffers_[i].result] = memories_[i].tensor(false);
    }
    const client::Tensors results = invoke(command, given, stream);
    is_waiting_ = true;
    stream.wait();
    is_waiting_ = false;
    Written written{std::vector<Bytes>(buffers_.size()), Arrays(results.size())};
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].result >= 0) written.buffers[i] = memories_[i].fetch();
    }
    for (size_t slot = 0; slot < given.size(); ++slot) {
      const client::Tensor& result = results[slot];
      if (given[slot] || !result) continue;
      written.allocated[slot] = {result.dtype(), result.shape(), fetch_elements(result, stream)};
    }
    return written;
  }

  client::Tensors invoke(const client::Command& command, const client::Tensors& given,
                         const client::Stream& stream) const {
    uint64_t wanted = 0;
    // A variadic slot has one bit for all its entries.
    const auto last_slot = static_cast<size_t>(
        (call_.pass == TOPS_FORWARD ? command.info().output_count : command.info().input_count) - 1);
    uint64_t accumulate = 0;
    for (size_t slot = 0; slot < given.size(); ++slot) {
      if (call_.results[slot].wanted && !given[slot]) wanted |= bit(std::min(slot, last_slot));
      if (call_.results[slot].accumulate) accumulate |= bit(std::min(slot, last_slot));
    }
    if (call_.pass == TOPS_FORWARD) return command.forward(tensors(call_.inputs), given, stream, wanted);
    return command.backward(tensors(call_.output_grads), tensors(call_.inputs), tensors(call_.outputs),
                            wanted, given, stream, accumulate);
  }

  client::Tensors tensors(const std::vector<Operand>& operands) const {
    client::Tensors list;
    for (const Operand& operand : operands) list.push_back(tensor(operand));
    return list;
  }

  client::Tensor tensor(const Operand& operand) const {
    if (operand.array == nullptr) return {};
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].operand == operand.array) return memories_[i].tensor(buffers_[i].result < 0);
    }
    return placeholder(*operand.array);
  }

  const Call& call_;
  const std::vector<Buffer>& buffers_;
  const Target& target_;
  std::vector<Memory> memories_;
  bool is_waiting_ = false;
};

Trial::Trial(const Call& call, const Placement& placement) : call_(&call) {
  place_operands(call.output_grads, placement);
  place_operands(call.inputs, placement);
  place_operands(call.outputs, placement);
  for (int slot = 0; slot < client::count_of(call.results); ++slot) place_result(slot, placement);
}

void Trial::place_operands(const std::vector<Operand>& operands, const Placement& placement) {
  for (const Operand& operand : operands) {
    if (operand.array == nullptr || operand.shape_only || operand.array->is_scalar) continue;
    const Layout& layout = buffers_.empty() ? placement.first : placement.others;
    buffers_.push_back({Image(*operand.array, layout, kOperandFiller), operand.array, -1});
  }
}

void Trial::place_result(int slot, const Placement& placement) {
  const Result& result = call_->results[slot];
  const bool must_be_given = result.accumulate || (call_->pass == TOPS_FORWARD && call_->problem->output);
  if (!result.start || (placement.results == Results::Allocated && !must_be_given)) return;
  if (placement.results == Results::InPlace && result.over != nullptr) {
    for (Buffer& buffer : buffers_) {
      if (buffer.operand != result.over || buffer.result >= 0) continue;
      buffer.result = slot;
      return;
    }
  }
  buffers_.push_back({Image(result.start, placement.written, kResultFiller), nullptr, slot});
}

Outcome Trial::run(const Target& target) const { return Run(*this, target).outcome(); }

}  // namespace tops::conformance

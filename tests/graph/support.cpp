#include "graph/support.h"

#include <algorithm>
#include <limits>

namespace tops::test {
namespace {

// Calls write(entries, count), and takes over what that puts in the null entries.
template <class Write> Tensors written(Tensors given, Write write) {
  std::vector<tops_tensor*> entries = handles(given);
  check(write(entries.data(), count_of(entries)));
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = Tensor(entries[i]);
  }
  return given;
}

// 0 for a type that has none.
uint64_t infinity_bits(tops_dtype dtype) {
  switch (dtype) {
    case TOPS_FLOAT16:
      return 0x7c00;
    case TOPS_BFLOAT16:
      return 0x7f80;
    case TOPS_FLOAT32:
      return 0x7f800000;
    case TOPS_FLOAT64:
      return 0x7ff0000000000000;
    default:
      return 0;
  }
}

template <class T> void append_elements(std::string& text, const Tensor& x) {
  constexpr T kMagnitude = std::numeric_limits<T>::max() >> 1U;
  std::vector<T> elements = x.values<T>();
  if (const uint64_t infinity = infinity_bits(x.dtype()); infinity != 0) {
    const auto is_nan = [&](T bits) { return static_cast<T>(bits & kMagnitude) > infinity; };
    std::ranges::replace_if(elements, is_nan, kMagnitude);
  }
  text.append(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T));
}

}  // namespace

std::vector<tops_tensor*> handles(const Tensors& tensors) {
  std::vector<tops_tensor*> result;
  for (const Tensor& x : tensors) result.push_back(x.get());
  return result;
}

Tensors Ops::all(const Command& command, const Tensors& inputs, Tensors outputs, uint64_t wanted) const {
  outputs.resize(command.info().output_count);
  return written(std::move(outputs), [&](tops_tensor** entries, int32_t count) {
    return tops_forward(command.get(), stream_, handles(inputs).data(), count_of(inputs), entries, count,
                        wanted);
  });
}

Tensors Ops::backward(const Command& command, const Tensors& output_grads, const Tensors& inputs,
                      const Tensors& outputs, uint64_t wanted, Tensors grads, uint64_t accumulate) const {
  grads.resize(std::max<size_t>(command.info().input_count, inputs.size()));
  return written(std::move(grads), [&](tops_tensor** entries, int32_t count) {
    return tops_backward(command.get(), stream_, handles(output_grads).data(), count_of(output_grads),
                         handles(inputs).data(), count_of(inputs), handles(outputs).data(), count_of(outputs),
                         entries, count, wanted, accumulate);
  });
}

std::string Plan::dot() const {
  const char* text = nullptr;
  check(tops_plan_dot(get(), &text));
  return text;
}

Tensors Plan::run(const Tensors& inputs, Tensors outputs) const {
  if (outputs.empty()) outputs.resize(info().output_count);
  return written(std::move(outputs), [&](tops_tensor** entries, int32_t count) {
    return tops_plan_run(get(), handles(inputs).data(), count_of(inputs), entries, count);
  });
}

Graph::Graph(const tops_device* device) {
  tops_graph* graph = nullptr;
  check(tops_graph_create(device, &graph));
  handle_.reset(graph);
}

Tensors Graph::inputs(const Tensors& likes) const {
  Tensors symbols;
  for (const Tensor& like : likes) symbols.push_back(input(like));
  return symbols;
}

Tensors Graph::grad(const Tensor& result, const Tensors& by, const Tensor& seed) const {
  return written(Tensors(by.size()), [&](tops_tensor** entries, int32_t count) {
    return tops_graph_grad(get(), result.get(), seed.get(), handles(by).data(), count, entries);
  });
}

Tensor Graph::checkpoint(const std::function<Tensor()>& body) const {
  check(tops_graph_begin_checkpoint(get()));
  Tensor result = body();
  check(tops_graph_end_checkpoint(get()));
  return result;
}

const Graph& Graph::output(const Tensors& outputs) const {
  for (const Tensor& x : outputs) check(tops_graph_output(get(), x.get()));
  return *this;
}

Plan Graph::compile(Fusion fusion, const Stream& stream, uint32_t trades) const {
  const tops_compile_options options = {sizeof(options), fusion == Fusion::Off ? 1 : 0, trades};
  tops_plan* plan = nullptr;
  check(tops_graph_compile(get(), stream.get(), &options, &plan));
  return Plan(plan);
}

std::string bits_of(const Tensor& x) {
  if (x.dtype() == TOPS_COMPLEX64 || x.dtype() == TOPS_COMPLEX128)
    return bits_of(run("real", {x})) + bits_of(run("imag", {x}));
  std::string text = tops_dtype_name(x.dtype());
  for (const int64_t extent : x.shape()) text += " " + std::to_string(extent);
  text += ":";
  const int64_t size = tops_dtype_size(x.dtype());
  (size == 1   ? append_elements<uint8_t>
   : size == 2 ? append_elements<uint16_t>
   : size == 4 ? append_elements<uint32_t>
               : append_elements<uint64_t>)(text, x);
  return text;
}

void check_same_bits(const Tensors& found, const Tensors& expected) {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK((bits_of(found[i]) == bits_of(expected[i])));
  }
}

int mentions(const std::string& text, const std::string& word) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

}  // namespace tops::test

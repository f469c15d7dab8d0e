// Owning handles over graph.h, and a way to make the same calls eagerly and on a graph.
#pragma once

#include <tensorops/graph.h>

#include "support/api.h"

namespace tops::test {

std::vector<tops_tensor*> handles(const Tensors& tensors);

// Calls on a stream that may be a graph's.
class Ops {
 public:
  explicit Ops(tops_stream* stream = nullptr) : stream_(stream) {}

  // An entry for every output slot: the tensor given, a new one, or null.
  Tensors all(const Command& command, const Tensors& inputs, Tensors outputs = {}, uint64_t wanted = 0) const;
  Tensors backward(const Command& command, const Tensors& output_grads, const Tensors& inputs,
                   const Tensors& outputs, uint64_t wanted, Tensors grads = {},
                   uint64_t accumulate = 0) const;

  Tensor operator()(const char* op, const Tensors& inputs, const Attrs& attrs = {}) const {
    return all(Command(op, attrs), inputs)[0];
  }
  void into(const Tensor& out, const char* op, const Tensors& inputs, const Attrs& attrs = {}) const {
    all(Command(op, attrs), inputs, {out});
  }

 private:
  tops_stream* stream_;
};

class Plan {
 public:
  explicit Plan(tops_plan* handle) : handle_(handle) {}

  tops_plan* get() const { return handle_.get(); }
  const tops_plan_info& info() const { return *tops_plan_describe(get()); }
  std::string dot() const;
  // Outputs that are not given are new.
  Tensors run(const Tensors& inputs = {}, Tensors outputs = {}) const;

 private:
  Owned<tops_plan, tops_plan_release> handle_;
};

enum class Fusion { On, Off };

class Graph {
 public:
  explicit Graph(const tops_device* device = nullptr);

  tops_graph* get() const { return handle_.get(); }
  Ops ops() const { return Ops(tops_graph_stream(get())); }

  Tensor input(const Tensor& like) const { return Tensor::make(tops_graph_input, get(), like.get()); }
  Tensor scalar(const Tensor& like) const { return Tensor::make(tops_graph_scalar, get(), like.get()); }
  Tensors inputs(const Tensors& likes) const;
  Tensor bind(const Tensor& x) const { return Tensor::make(tops_graph_bind, get(), x.get()); }
  Tensor detach(const Tensor& x) const { return Tensor::make(tops_graph_detach, get(), x.get()); }
  Tensors grad(const Tensor& result, const Tensors& by, const Tensor& seed = {}) const;

  // Records `body` in a checkpoint, and gives its result.
  Tensor checkpoint(const std::function<Tensor()>& body) const;

  const Graph& output(const Tensors& outputs) const;
  Plan compile(Fusion fusion = Fusion::On, const Stream& stream = {}, uint32_t trades = 0) const;

 private:
  Owned<tops_graph, tops_graph_release> handle_;
};

inline Tensor number(double value) { return Tensor::scalar_float(value); }

// The type, the shape and the elements of a CPU tensor, for comparing bit for bit. All NaNs are alike, as in
// docs/numerics.md: which of two NaN operands a product keeps is the compiler's choice, vector by vector.
std::string bits_of(const Tensor& x);
void check_same_bits(const Tensors& found, const Tensors& expected);

// How often the word is in the text.
int mentions(const std::string& text, const std::string& word);

}  // namespace tops::test

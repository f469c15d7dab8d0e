#include "graph/graph.h"

#include <bit>

#include "dispatch/checks.h"
#include "graph/autodiff/gradients.h"
#include "platform/locks.h"

using namespace tops;
using namespace tops::graph;

namespace {

// The Storage of a symbol. It has no memory, and keeps the graph alive instead.
class Symbol final : public Storage {
 public:
  Symbol(tops_graph* owner, Id id) : graph(Ref<tops_graph>::share(owner)), value(id) {}

  Ref<tops_graph> graph;
  Id value;
};

const Symbol& symbol_of(const tops_tensor& x) { return static_cast<const Symbol&>(*x.storage); }

TensorRef share(const tops_tensor& x) { return TensorRef::share(const_cast<tops_tensor*>(&x)); }

// The operand whose shape the gradient of an input has: that input or, if it was left out, the first
// gradient.
Id shape_source(const Node& backward, int input) {
  if (backward.reads[input] != kNoId) return backward.reads[input];
  return *std::find_if(backward.reads.begin() + backward.output_grad_entry(0), backward.reads.end(),
                       [](Id value) { return value != kNoId; });
}

void require_float_symbol(const tops_tensor* x, const std::string& name) {
  if (!require(x, name.c_str()).is_symbol) {
    fail(TOPS_ERROR_ARGUMENT, name, " is not a symbol",
         is_dense(*x) ? "; use the one from tops_graph_bind in its place, in the commands too" : "");
  }
  if (!is_inexact(x->dtype))
    fail(TOPS_ERROR_TYPE, name, " is ", dtype_name(x->dtype), ", and only floats have a gradient");
}

}  // namespace

tops_graph* tops::graph_of(const tops_tensor& tensor) {
  return tensor.is_symbol ? symbol_of(tensor).graph.get() : nullptr;
}

// One of a caller's arrays as the checks of an eager call take it: with layouts in the place of symbols.
class tops_graph::Entries {
 public:
  template <class T>
  Entries(tops_graph& graph, const tops_op& op, const Slots& slots, Given<T> given, const char* array,
          const char* noun)
      : graph_(graph), slots_(slots), noun_(noun), count_(entry_count(slots, given, array)) {
    for (int i = 0; i < given.count; ++i) {
      const tops_tensor* x = given_.emplace_back(given[i]);
      const bool may_be_foreign = x != nullptr && !x->is_symbol && op.has(TOPS_OP_CROSSES_DEVICES);
      if (x != nullptr && !may_be_foreign && !graph.is_usable(*x)) graph.check_usable(*x, name(i));
      if (x != nullptr && (x->is_symbol || graph.recording_.is_size(*x)))
        x = &graph.recording_.tensor(graph.value_of(x));
      checked_.push_back(const_cast<tops_tensor*>(x));
    }
  }
  Entries(const Entries&) = delete;
  Entries& operator=(const Entries&) = delete;
  ~Entries() {
    for (int i = 0; i < size(); ++i) {
      if (created(i) != nullptr) TensorRef dropped(checked_[i]);
    }
  }

  int count() const { return count_; }
  GivenTensors to_read() const { return {checked_.data(), size()}; }

  GivenResults to_write() { return {checked_.data(), size()}; }

  // The shape-only tensor that the checks have put in a null entry, if any.
  const tops_tensor* created(int i) const {
    return i < size() && given_[i] == nullptr ? checked_[i] : nullptr;
  }

  int size() const { return static_cast<int>(checked_.size()); }

  void append_values(std::vector<Id>& values, int count) const {
    for (int i = 0; i < count; ++i) values.push_back(graph_.value_of(i < size() ? given_[i] : nullptr));
  }

 private:
  std::string name(int i) const { return concat(noun_, " '", slots_.name(i), "'"); }

  tops_graph& graph_;
  const Slots& slots_;
  const char* noun_;
  int count_;
  std::vector<const tops_tensor*> given_;
  std::vector<tops_tensor*> checked_;
};

bool tops_graph::is_usable(const tops_tensor& tensor) const {
  return tensor.is_symbol ? graph_of(tensor) == this
                          : !is_dense(tensor) || tensor.device == recording_.device;
}

void tops_graph::check_usable(const tops_tensor& tensor, std::string_view name) const {
  if (is_usable(tensor)) return;
  if (tensor.is_symbol) fail(TOPS_ERROR_ARGUMENT, name, " is another graph's symbol");
  fail(TOPS_ERROR_DEVICE, name, " is on ", tensor.device->name, " but the graph is on ",
       recording_.device->name, "; copy it there before a run");
}

const tops_tensor& tops_graph::scalar_or_self(const tops_tensor& tensor) const {
  if (graph_of(tensor) != this) return tensor;
  const tops_tensor& recorded = recording_.tensor(symbol_of(tensor).value);
  return is_scalar(recorded) ? recorded : tensor;
}

Id tops_graph::value_with_elements(const tops_tensor& tensor, const char* name) {
  check_usable(tensor, name);
  const tops_tensor& x = scalar_or_self(tensor);
  if (!x.is_symbol && !is_dense(x))
    fail(TOPS_ERROR_ARGUMENT, name, " is ", is_scalar(x) ? "a scalar" : "shape-only",
         ", not a symbol or dense");
  return value_of(&tensor);
}

Id tops_graph::value_of(const tops_tensor* tensor) {
  if (tensor == nullptr) return kNoId;
  if (tensor->is_symbol) return versions_.current(symbol_of(*tensor).value);
  if (is_scalar(*tensor) && is_inexact(tensor->dtype)) {
    for (const uint64_t part : tensor->scalar_bits)
      recording_.sizes.refuse_token(std::bit_cast<double>(part));
  }
  if (!is_dense(*tensor)) return recording_.add_literal(share(*tensor));
  if (const auto found = captured_.find(tensor); found != captured_.end()) return found->second;
  const Id value = recording_.add_bound(share(*tensor));
  return captured_[tensor] = value;
}

TensorRef tops_graph::symbol_for(Id value) {
  const tops_tensor& x = recording_.tensor(value);
  const tops_operand layout = {sizeof(layout), TOPS_KIND_SHAPE, x.dtype, x.rank,
                               x.shape,        x.strides,       nullptr, 0};
  TensorRef symbol(new tops_tensor(layout, *recording_.device, Ref<Storage>(new Symbol(this, value))));
  symbol->is_symbol = true;
  symbol->read_only = x.read_only;
  return symbol;
}

TensorRef tops_graph::add_input(Id value) {
  TensorRef symbol = symbol_for(value);
  recording_.inputs.push_back({value});
  return symbol;
}

TensorRef tops_graph::input(const tops_tensor& like) {
  if (is_scalar(like)) fail(TOPS_ERROR_ARGUMENT, "like is a scalar; use tops_graph_scalar");
  const ForkDelayingLock lock(mutex_);
  return add_input(recording_.add_layout(Buffer::Kind::Input, like.dtype, like.own_shape, like.own_strides));
}

TensorRef tops_graph::scalar(const tops_tensor& like) {
  if (!is_scalar(like))
    fail(TOPS_ERROR_ARGUMENT, "like must be a scalar; for a tensor, use tops_graph_input");
  const ForkDelayingLock lock(mutex_);
  if (recording_.is_size(like)) fail(TOPS_ERROR_ARGUMENT, "like holds a size's token, and not a number");
  const Id value = recording_.add_literal(share(like));
  recording_.values[value].is_scalar_input = true;
  return add_input(value);
}

void tops_graph::set_seed(const tops_tensor* seed, const tops_tensor* offset) {
  const ForkDelayingLock lock(mutex_);
  const auto integer_input = [&](const tops_tensor* x, const char* name) {
    if (x == nullptr) return kNoId;
    check_usable(*x, name);
    if (!x->is_symbol || !is_scalar(scalar_or_self(*x)))
      fail(TOPS_ERROR_ARGUMENT, name, " must be a symbol from tops_graph_scalar");
    if (x->dtype != TOPS_INT64 && x->dtype != TOPS_UINT64)
      fail(TOPS_ERROR_TYPE, name, " is ", dtype_name(x->dtype), " but must be an integer");
    return value_of(x);
  };
  seed_ = {integer_input(seed, "seed"), integer_input(offset, "offset")};
}

TensorRef tops_graph::bind(const tops_tensor& tensor) {
  if (!is_dense(tensor)) fail(TOPS_ERROR_ARGUMENT, "only a dense tensor can be bound");
  const ForkDelayingLock lock(mutex_);
  check_usable(tensor, "the tensor");
  return symbol_for(recording_.add_bound(share(tensor)));
}

TensorRef tops_graph::view(const tops_tensor& tensor, const ViewStep& step) {
  const ForkDelayingLock lock(mutex_);
  return symbol_for(recording_.add_view(value_with_elements(tensor, "the tensor"), step));
}

TensorRef tops_graph::reshape_or_copy(const tops_tensor& tensor, const Dims& shape) {
  if (!tensor.is_symbol && !is_dense(tensor)) return reshape(tensor, shape);
  const ForkDelayingLock lock(mutex_);
  const Id value = value_with_elements(tensor, "the tensor");
  const Id result = recording_.add_reshape(value, shape, last_number());
  // An eager call would give a view at some sizes, and a write to this copy would then miss the tensor.
  if (recording_.buffer_of(result) != recording_.buffer_of(value) && recording_.varies(result))
    recording_.values[result].tensor->read_only = true;
  return symbol_for(result);
}

void tops_graph::output(const tops_tensor& tensor) {
  const ForkDelayingLock lock(mutex_);
  Id value = value_with_elements(tensor, "the output");
  const Id buffer = recording_.buffer_of(value);
  // A command can write straight into the caller's tensor only if that is all of its result.
  if (!recording_.is_row_major_result(value) || output_buffers_.contains(buffer) || buffer < past_buffers_)
    value = recording_.add_copy(value, recording_.varies(value) ? Node::Copy::Optional : Node::Copy::No,
                                last_number());
  recording_.outputs.push_back({value});
  try {
    output_buffers_.insert(recording_.buffer_of(value));
  } catch (...) {
    recording_.outputs.pop_back();
    throw;
  }
}

void tops_graph::advance() {
  const ForkDelayingLock lock(mutex_);
  // Only from those can a later plan learn the sizes that the data gave.
  for (const Node& node : std::span(recording_.nodes).subspan(recording_.past)) {
    recording_.for_each_buffer(node.writes, [&](Id, Id buffer) {
      if (!node.is_dynamic() || output_buffers_.contains(buffer)) return;
      fail(TOPS_ERROR_ARGUMENT, node,
           ": its sizes depend on the data, so make outputs of all its results first");
    });
  }
  recording_.inputs.insert(recording_.inputs.end(), recording_.outputs.begin(), recording_.outputs.end());
  for (const Port& output : recording_.outputs) {
    recording_.values[output.value].is_past_result = true;
    recording_.buffers[recording_.buffer_of(output.value)].is_past_output = true;
  }
  recording_.outputs.clear();
  output_buffers_.clear();
  recording_.past = recording_.nodes.size();
  past_buffers_ = static_cast<Id>(recording_.buffers.size());
}

Node tops_graph::node_for(Node::Kind kind, const tops_command& command) const {
  if (command.backend != nullptr && !command.backend->serves(*recording_.device)) {
    fail(TOPS_ERROR_DEVICE, "backend '", command.backend->info.name, "' is for ",
         command.backend->info.device_type, " but the graph is on ", recording_.device->name);
  }
  if (command.order != TOPS_ORDER_ROW_MAJOR)
    fail(TOPS_ERROR_UNSUPPORTED,
         "the command has an order of its own, but a graph chooses its layouts itself");
  for (const tops_attr* attr : std::span(command.attrs->values(), command.op->attrs.size())) {
    if (attr->type == TOPS_ATTR_FLOAT) recording_.sizes.refuse_token(attr->real);
  }
  Node node = {kind, command_count_, command};
  if (recording_.sizes.has_tokens(command)) {
    node.sized_attrs = command.attrs;
    node.command.attrs = recording_.sizes.resolve(recording_, *command.op, *command.attrs);
  }
  return node;
}

void tops_graph::make_writable(GivenResults targets) {
  for (int i = 0; i < targets.count && targets.entries != nullptr; ++i) {
    if (targets[i] != nullptr && graph_of(*targets[i]) == this)
      versions_.make_writable(symbol_of(*targets[i]).value, command_count_);
  }
}

// Values that a failure leaves behind are in no node, and so mean nothing.
void tops_graph::record(Node node, Entries& written, GivenResults results) {
  const Versions::Changes changes = versions_.redirect_writes(node);
  std::vector<TensorRef> symbols(node.writes.size());
  for (int i = 0; i < std::ssize(symbols); ++i) {
    const tops_tensor* like = written.created(i);
    if (like == nullptr) continue;
    node.writes[i] = node.is_backward() ? recording_.add_like(shape_source(node, i), like->dtype)
                                        : recording_.add_intermediate(like->dtype, like->own_shape);
    symbols[i] = symbol_for(node.writes[i]);
    if (!node.accumulates(i)) continue;
    // A list accumulates as a whole, so its new gradients start as -0, which changes no sum.
    const double zero = -0.0;
    const Id start = recording_.add_literal(scalar_tensor(TOPS_FLOAT64, &zero));
    recording_.add_command("cast", {start}, node.writes[i], node.number);
    node.writes[i] = recording_.add_patch(node.writes[i], node.writes[i]);
  }
  if (node.is_backward()) recording_.drop_unneeded(node);
  if (integer_attribute(node.op(), "seed") >= 0) node.seed = seed_;
  recording_.add_node(std::move(node));
  Versions::commit(changes);
  ++command_count_;
  for (int i = 0; i < std::ssize(symbols); ++i) {
    if (symbols[i]) results.entries[i] = symbols[i].release();
  }
}

void tops_graph::forward(const tops_command& command, GivenTensors inputs, GivenResults outputs,
                         uint64_t wanted) try {
  const ForkDelayingLock lock(mutex_);
  const tops_op& op = *command.op;
  Node node = node_for(Node::Kind::Forward, command);
  make_writable(outputs);
  const Entries in(*this, op, op.inputs, inputs, "inputs", "input");
  Entries out(*this, op, op.outputs, outputs, "outputs", "output");
  check_forward(node.command, in.to_read(), out.to_write(), wanted, example_extent_);
  in.append_values(node.reads, in.count());
  out.append_values(node.writes, op.outputs.variadic ? std::max(out.count(), outputs.count) : out.count());
  record(std::move(node), out, outputs);
} catch (...) {
  rethrow_in_op(command.op->info.name);
}

void tops_graph::backward(const tops_command& command, const BackwardArguments& given) try {
  const ForkDelayingLock lock(mutex_);
  const tops_op& op = *command.op;
  Node node = node_for(Node::Kind::Backward, command);
  make_writable(given.input_grads);
  const Entries output_grads(*this, op, op.outputs, given.output_grads, "output_grads",
                             "the gradient of output");
  const Entries in(*this, op, op.inputs, given.inputs, "inputs", "input");
  const Entries out(*this, op, op.outputs, given.outputs, "outputs", "output");
  Entries grads(*this, op, op.inputs, given.input_grads, "input_grads", "the gradient of input");
  check_backward(node.command, {output_grads.to_read(), in.to_read(), out.to_read(), grads.to_write(),
                                given.wanted, given.accumulate});
  const int input_count = std::max(in.count(), grads.count());
  in.append_values(node.reads, input_count);
  for (const Entries* entries : {&out, &output_grads})
    entries->append_values(node.reads, std::max(out.count(), output_grads.count()));
  grads.append_values(node.writes, input_count);
  // At a run every gradient is given, so a new one must not count as one to add to.
  node.accumulate = given.accumulate & node.written_slots();
  record(std::move(node), grads, given.input_grads);
} catch (...) {
  // The checks of an eager call have put the name in front already.
  const OwnedError cause = caught_error();
  const std::string name = concat(command.op->info.name, " backward: ");
  fail(cause->code, std::string_view(cause->message).starts_with(name) ? "" : name, cause->message);
}

void tops_graph::grad(const tops_tensor& result, const tops_tensor* seed, GivenTensors by,
                      tops_tensor** grads) {
  require_array(by.entries, by.count, "by");
  require_array(grads, by.count, "grads");
  const ForkDelayingLock lock(mutex_);
  const auto float_value = [&](const tops_tensor* x, const std::string& name) {
    require_float_symbol(x, name);
    return value_with_elements(*x, name.c_str());
  };
  const Id of = float_value(&result, "result");
  std::vector<Id> leaves(by.count);
  std::vector<Id> given(by.count);
  for (int i = 0; i < by.count; ++i) {
    float_value(by[i], concat("by[", i, "]"));
    given[i] = symbol_of(*by[i]).value;
    leaves[i] = versions_.leaf_for(given[i]);
  }
  const bool is_tensor = seed != nullptr && !is_scalar(scalar_or_self(*seed));
  const Id start = is_tensor ? value_with_elements(*seed, "seed") : value_of(seed);
  if (is_tensor && !has_shape(*seed, result.own_shape))
    fail(TOPS_ERROR_SHAPE, "seed has shape ", seed->own_shape, " but result has ", result.own_shape);
  const tops_dtype seed_type = seed != nullptr ? seed->dtype : TOPS_FLOAT32;
  if ((is_tensor && !is_inexact(seed_type)) || (is_complex(seed_type) && !is_complex(result.dtype)))
    fail(TOPS_ERROR_TYPE, "seed is ", dtype_name(seed_type), " but must be a float");

  std::unique_ptr<History> history = history_ ? std::move(history_) : std::make_unique<History>(recording_);
  history->update(leaves);
  history_ = std::move(history);
  versions_.refuse_other_contents(*history_, of, given, leaves);

  // What a failure leaves behind writes only new values, so the compiler drops it.
  const auto first_buffer = static_cast<Id>(recording_.buffers.size());
  const std::vector<Id> gradients =
      record_gradients(recording_, *history_, checkpoints_, of, start, leaves, last_number());
  versions_.note_gradients(gradients, first_buffer);
  std::vector<TensorRef> symbols;
  symbols.reserve(gradients.size());
  for (const Id gradient : gradients) symbols.push_back(symbol_for(gradient));
  for (int i = 0; i < by.count; ++i) grads[i] = symbols[i].release();
}

void tops_graph::begin_checkpoint() {
  const ForkDelayingLock lock(mutex_);
  if (open_checkpoints_++ == 0) checkpoint_start_ = static_cast<int>(recording_.nodes.size());
}

void tops_graph::end_checkpoint() {
  const ForkDelayingLock lock(mutex_);
  if (open_checkpoints_ == 0)
    fail(TOPS_ERROR_ARGUMENT, "no checkpoint is open: call tops_graph_begin_checkpoint first");
  if (open_checkpoints_ == 1)
    checkpoints_.push_back({checkpoint_start_, static_cast<int>(recording_.nodes.size())});
  --open_checkpoints_;
}

Recording tops_graph::recording() const {
  const ForkDelayingLock lock(mutex_);
  return recording_;
}

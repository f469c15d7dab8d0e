#include "graph/passes/folding.h"

#include "core/constant.h"
#include "graph/passes/fusion.h"
#include "platform/locks.h"

namespace tops::graph {
namespace {

// The results may take this many times the bytes of the constants that they come from. That allows for 16-bit
// weights that are widened, but leaves 8-bit ones as small as their owner made them.
constexpr double kMaxGrowth = 2;
// A result of up to this many bytes is kept whatever it comes from, and however little of it is read.
constexpr double kSmallBytes = 4096;

double bytes_of(const tops_tensor& x) { return static_cast<double>(x.count) * dtype_size(x.dtype); }

// An element that a broadcast repeats counts once.
double distinct_bytes(const tops_tensor& x) {
  return std::min(bytes_of(x), static_cast<double>(x.end - x.begin));
}

// A constant that can be lent may change under a loan, and nothing could bring a folded result up to date.
bool never_changes(const tops_tensor& x) {
  return is_constant(x) && constant_of(x)->exposure() == Constant::Exposure::Copy;
}

// attention has a seed, but uses it only for dropout.
bool is_random(const Node& node) {
  const tops_op& op = node.op();
  if (integer_attribute(op, "seed") < 0) return false;
  const std::span attrs(node.command.attrs->values(), op.attrs.size());
  return std::ranges::none_of(attrs, [](const tops_attr* attr) {
    return attr->type == TOPS_ATTR_FLOAT && std::string_view(attr->name) == "dropout" && attr->real == 0;
  });
}

// Whether the same operands always give the same results, and nothing else happens.
bool is_pure(const Recording& r, const Node& node) {
  const tops_op& op = node.op();
  const Kernel* kernel = first_kernel(r, node);
  const auto is_plugin = [](const Backend* backend) { return backend != nullptr && !backend->is_built_in; };
  return op.is_built_in && !node.is_backward() && !node.is_collective() && !node.varies &&
         !node.crosses_devices && !is_random(node) && !is_plugin(node.command.backend) &&
         (kernel == nullptr || !is_plugin(kernel->backend));
}

// Decides, one command after another, which to fold.
class Choice {
 public:
  explicit Choice(const Recording& recording) : r_(recording), states_(recording.buffers.size()) {
    for (const Port& output : r_.outputs) states_[r_.buffer_of(output.value)].must_be_written = true;
    for (const Node& node : r_.nodes) {
      const bool is_fixed = reads_only(node, &State::is_fixed);
      r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
        states_[buffer].is_fixed = is_fixed && r_.is_defined_by_write(value);
      });
    }
    for (auto node = r_.nodes.rbegin(); node != r_.nodes.rend(); ++node) note_uses(*node);
  }

  bool folds(const Node& node) {
    const auto can_be_kept = [&](Id value) {
      return value == kNoId ||
             (r_.is_defined_by_write(value) && r_.tensor(value).count > 0 &&
              !states_[r_.buffer_of(value)].must_be_written && !is_table(r_.buffer_of(value)));
    };
    return reads_only(node, &State::is_folded) && std::ranges::all_of(node.writes, can_be_kept) &&
           is_pure(r_, node) && pay_for(node);
  }

 private:
  struct State {
    int reads = 0;
    double bytes_read = 0;
    bool must_be_written = false;  // by every run: it is an output, or is patched
    bool is_fixed = false;         // a result that depends only on constants
    bool is_folded = false;
    bool is_counted = false;  // a constant whose bytes are in the budget
  };

  // Whether it reads only constants, fixed scalars and the results that have this flag.
  bool reads_only(const Node& node, bool State::*flag) const {
    return std::ranges::all_of(node.reads, [&](Id value) {
      if (r_.buffer_of(value) == kNoId) return value == kNoId || !r_.values[value].is_scalar_input;
      return states_[r_.buffer_of(value)].*flag ||
             (r_.is_in(Buffer::Kind::Bound, value) && never_changes(r_.tensor(value)));
    });
  }

  // Whether it is a fixed result of which a run reads only a small part, such as some rows.
  bool is_table(Id buffer) const {
    const double bytes = bytes_of(r_.whole(buffer));
    const State& state = states_[buffer];
    return state.is_fixed && !state.must_be_written && bytes > kSmallBytes && 2 * state.bytes_read < bytes;
  }

  void note_uses(const Node& node) {
    bool makes_table = false;
    r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
      if (!r_.is_defined_by_write(value)) states_[buffer].must_be_written = true;
      makes_table = makes_table || is_table(buffer);
    });
    r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      ++states_[buffer].reads;
      const bool looks_up = node.op().is("take") && !node.is_backward() && value == node.reads[0];
      if (!makes_table)
        states_[buffer].bytes_read += distinct_bytes(r_.tensor(looks_up ? node.writes[0] : value));
    });
  }

  // A command that reads no tensor, such as `full`, is as cheap to run as its result is to read.
  bool pay_for(const Node& node) {
    double read = 0;
    double gained = 0;
    double written = 0;
    r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      const State& state = states_[buffer];
      read += distinct_bytes(r_.tensor(value));
      if (state.is_folded && state.reads == 1) gained += bytes_of(r_.whole(buffer));
      if (!state.is_folded && !state.is_counted) gained += kMaxGrowth * distinct_bytes(r_.whole(buffer));
    });
    r_.for_each_buffer(node.writes, [&](Id value, Id) { written += bytes_of(r_.tensor(value)); });
    const bool is_small = written <= kSmallBytes;
    if (read == 0 || (!is_small && written > std::min(kMaxGrowth * read, budget_ + gained))) return false;
    budget_ = std::max(budget_ + gained - written, 0.0);
    r_.for_each_buffer(node.reads, [&](Id, Id buffer) { states_[buffer].is_counted = true; });
    r_.for_each_buffer(node.writes, [&](Id, Id buffer) { states_[buffer].is_folded = true; });
    return true;
  }

  const Recording& r_;
  std::vector<State> states_;  // by buffer
  double budget_ = 0;          // in bytes
};

}  // namespace

void Folding::take_from(Recording& r, tops_stream& stream) {
  if (r.device != &kCpu) return;
  Choice choice(r);
  for (Node& node : r.nodes) {
    if (!choice.folds(node)) continue;
    commands_.push_back(node);
    node.writes.clear();
  }
  if (commands_.empty()) return;
  std::erase_if(r.nodes, [](const Node& node) { return node.writes.empty(); });
  values_ = r;
  keep_results(r, stream);
  state_ = kPending;
}

void Folding::keep_results(Recording& r, tops_stream& stream) {
  std::vector<bool> is_read(r.buffers.size());
  for (const Node& node : r.nodes)
    r.for_each_buffer(node.reads, [&](Id, Id buffer) { is_read[buffer] = true; });
  kept_.resize(r.buffers.size());
  for (const Node& command : commands_) {
    r.for_each_buffer(command.writes, [&](Id value, Id buffer) {
      if (!is_read[buffer]) return;
      const tops_tensor& x = r.tensor(value);
      kept_[buffer] = freeze(stream.create(x.dtype, x.own_shape), Constant::Exposure::Copy);
      r.buffers[buffer].kind = Buffer::Kind::Bound;
      bytes_ += constant_of(*kept_[buffer])->bytes();
    });
  }
  for (Id id = 0; id < std::ssize(r.values); ++id) {
    if (r.buffer_of(id) == kNoId || !kept_[r.buffer_of(id)]) continue;
    const TensorRef& constant = kept_[r.buffer_of(id)];
    TensorRef& own = r.values[id].tensor;
    own = tensor_at(*own, *constant, values_.offset_of(id));
    own->storage = constant->storage;
    own->read_only = true;
  }
}

// A lock could not be held for so long, since a fork would have to wait for it.
void Folding::run_once(tops_stream& stream) const {
  const int running = fork_generation();
  for (int state = state_;; state = state_) {
    if (state == kDone) return;
    if (state != running && state_.compare_exchange_strong(state, running)) break;
    if (thread_ == std::this_thread::get_id())
      fail(TOPS_ERROR_ARGUMENT, "the plan is already running on this thread");
    state_.wait(running);
  }
  thread_ = std::this_thread::get_id();
  OwnedError error(guard(make_error, [&] { run_commands(stream); }));
  thread_ = std::thread::id();
  state_ = error ? kPending : kDone;
  state_.notify_all();
  check(error.release());
}

void Folding::run_commands(tops_stream& stream) const {
  std::vector<TensorRef> memory = kept_;
  std::vector<const Node*> last_reader(memory.size());
  for (const Node& command : commands_)
    values_.for_each_buffer(command.reads, [&](Id, Id buffer) { last_reader[buffer] = &command; });
  for (const Node& command : commands_) {
    values_.for_each_buffer(command.writes, [&](Id value, Id buffer) {
      const tops_tensor& x = values_.tensor(value);
      if (!memory[buffer]) memory[buffer] = stream.create(x.dtype, x.own_shape);
    });
    std::vector<TensorRef> owned;
    std::vector<tops_tensor*> operands;
    for (const auto* entries : {&command.reads, &command.writes}) {
      for (const Id value : *entries) {
        TensorRef x = value != kNoId ? values_.values[value].tensor : TensorRef();
        // These do not count as constants, which could not be written, and might get forms for no purpose.
        if (x && values_.is_intermediate(value))
          x = tensor_at(*x, *memory[values_.buffer_of(value)], values_.offset_of(value));
        operands.push_back(owned.emplace_back(std::move(x)).get());
      }
    }
    try {
      const int inputs = command.input_count();
      forward(command.command, stream, {operands.data(), inputs},
              {operands.data() + inputs, command.output_count()}, 0);
    } catch (...) {
      rethrow_in(command);
    }
    values_.for_each_buffer(command.reads, [&](Id, Id buffer) {
      if (last_reader[buffer] == &command) memory[buffer] = {};
    });
  }
}

}  // namespace tops::graph

// Bad calls to every registered op: each is refused by name, writes nothing, and the next call works.
#include <algorithm>
#include <cstring>
#include <map>

#include "api/support.h"

namespace tops::test {
namespace {

constexpr int kMarker = 0x5a;

Tensor marked(tops_dtype dtype, const Shape& shape) {
  Tensor x = Tensor::create(dtype, shape);
  std::memset(tops_tensor_data(x.get()), kMarker, x.count() * tops_dtype_size(dtype));
  return x;
}

std::string bytes_of(const Tensors& tensors) {
  std::string bytes;
  for (const Tensor& x : tensors) {
    if (x)
      bytes.append(static_cast<const char*>(tops_tensor_data(x.get())),
                   x.count() * tops_dtype_size(x.dtype()));
  }
  return bytes;
}

Tensors marked_like(const Tensors& tensors) {
  Tensors result;
  for (const Tensor& x : tensors) result.push_back(x ? marked(x.dtype(), x.shape()) : Tensor());
  return result;
}

Tensors with(Tensors tensors, size_t index, const Tensor& x) {
  tensors.resize(std::max(tensors.size(), index + 1));
  tensors[index] = x;
  return tensors;
}

Tensor with_another_axis(const Tensor& x) {
  Shape shape = x.shape();
  shape.push_back(3);
  return marked(x.dtype(), shape);
}

// The required attributes. An op that needs another must be given a value here.
Attrs required_attrs(const tops_op* op) {
  const std::map<std::string, tops_attr> known = {{"condition", string_attr("condition", "less")},
                                                  {"k", int_attr("k", 2)},
                                                  {"radius", float_attr("radius", 100)}};
  Attrs attrs;
  for (int32_t i = 0; const tops_attr_info* attr = tops_op_attr(op, i); ++i) {
    if (attr->required != 0) attrs.push_back(known.at(attr->name));
  }
  return attrs;
}

// A valid call, on float32 matrices.
struct Case {
  explicit Case(const tops_op* described)
      : op(described), info(*tops_op_describe(op)), command(info.name, required_attrs(op)) {
    for (int32_t i = 0; i < info.input_count; ++i) {
      const tops_slot_info& slot = *tops_op_input(op, i);
      const std::string name = slot.name;
      const bool table = name == "cos" || name == "sin";
      const bool present = table || (slot.flags & TOPS_SLOT_OPTIONAL) == 0;
      inputs.push_back(present ? counting({4, table ? 2 : 4}, static_cast<float>(1 + 3 * i)) : Tensor());
    }
    if (std::string(info.name) == "clip") inputs[1] = filled({4, 4}, 5);
  }

  void check_refused(const std::function<void()>& call, tops_code code, const char* word) const {
    CHECK(refusal(call, code, {word}) == "as expected");
    const std::string message = message_of(call);
    const std::string name = info.name;
    CHECK((message.starts_with(name + ": ") || message.starts_with(name + " backward: ")));
    CHECK(message.find(name + ": ", 1) == std::string::npos);
  }

  const tops_op* op;
  const tops_op_info& info;
  Command command;
  Tensors inputs;
};

template <class Test> void for_every_op(Test test) {
  for (tops_dtype dtype : {TOPS_BOOL, TOPS_INT64}) NEEDS_DTYPE(dtype);
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const tops_op_info& info = *tops_op_describe(tops_op_at(i));
    if (std::string(info.family) == "probe") continue;
    CAPTURE(info.name);
    test(Case(tops_op_at(i)));
  }
}

void check_bad_inputs(const Case& c, const Tensors& outputs) {
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (!c.inputs[i]) continue;
    const tops_slot_info& slot = *tops_op_input(c.op, static_cast<int32_t>(i));
    const auto call_with = [&](const Tensor& x) { c.command.forward(with(c.inputs, i, x), outputs); };
    c.check_refused(
        [&] {
          call_with(Tensor::shape_only(TOPS_FLOAT32, {4, 4}));
        },
        TOPS_ERROR_SLOTS, slot.name);
    if ((slot.flags & TOPS_SLOT_OPTIONAL) == 0)
      c.check_refused([&] { call_with({}); }, TOPS_ERROR_SLOTS, slot.name);
    if (i > 0) c.check_refused([&] { call_with(counting({5, 7})); }, TOPS_ERROR_SHAPE, "7");
  }
  c.check_refused([&] { c.command.forward(with(c.inputs, c.inputs.size(), c.inputs[0]), outputs); },
                  TOPS_ERROR_SLOTS, "entries");
}

void check_bad_outputs(const Case& c, const Tensors& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& good = outputs[i];
    const char* name = tops_op_output(c.op, static_cast<int32_t>(i))->name;
    const auto call_with = [&](const Tensor& x) { c.command.forward(c.inputs, with(outputs, i, x)); };
    const auto wrap = [&](void* data, const Shape& strides, int32_t read_only = 0) {
      const tops_wrap_options options = {sizeof(options), read_only, nullptr, 0, nullptr, nullptr};
      return Tensor::wrap(data, good.dtype(), good.shape(), strides, &options);
    };
    void* memory = tops_tensor_data(good.get());
    c.check_refused([&] { call_with(with_another_axis(good)); }, TOPS_ERROR_SHAPE, "3]");
    c.check_refused([&] { call_with(Tensor::shape_only(good.dtype(), good.shape())); }, TOPS_ERROR_SLOTS,
                    name);
    c.check_refused([&] { call_with(wrap(memory, {}, 1)); }, TOPS_ERROR_ARGUMENT, "read-only");
    c.check_refused([&] { call_with(wrap(c.inputs[0].data<float>() + 2, {})); }, TOPS_ERROR_OVERLAP, name);
    if (good.count() > 1) {
      c.check_refused([&] { call_with(wrap(memory, Shape(good.rank(), 0))); }, TOPS_ERROR_OVERLAP, "itself");
    }
    if (std::string(c.info.name) != "cast" && std::string(c.info.name) != "copy") {
      const tops_dtype other = good.dtype() == TOPS_INT64 ? TOPS_BOOL : TOPS_INT64;
      c.check_refused([&] { call_with(marked(other, good.shape())); }, TOPS_ERROR_TYPE,
                      tops_dtype_name(other));
    }
  }
}

TEST_CASE("every op refuses bad forward calls cleanly") {
  for_every_op([](const Case& c) {
    const Tensors expected = c.command.forward(c.inputs);
    const bool dynamic = (c.info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0;
    const Tensors outputs = dynamic ? Tensors() : marked_like(expected);
    const std::string before = bytes_of(c.inputs) + bytes_of(outputs);
    check_bad_inputs(c, outputs);
    check_bad_outputs(c, outputs);
    c.check_refused([&] { Command(c.info.name, {int_attr("nonsense", 1)}); }, TOPS_ERROR_NOT_FOUND,
                    "nonsense");
    CHECK(bytes_of(c.inputs) + bytes_of(outputs) == before);
    CHECK(bytes_of(c.command.forward(c.inputs, outputs)) == bytes_of(expected));
    if (dynamic) return;
    const Tensors inferred = c.command.infer(c.inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      CHECK((inferred[i].shape() == expected[i].shape() && inferred[i].dtype() == expected[i].dtype()));
    }
  });
}

TEST_CASE("every op refuses bad backward calls cleanly") {
  for_every_op([](const Case& c) {
    const Tensors outputs = c.command.forward(c.inputs);
    Tensors grads;
    for (const Tensor& out : outputs)
      grads.push_back(out.dtype() == TOPS_FLOAT32 ? counting(out.shape(), 1) : Tensor());
    if ((c.info.flags & TOPS_OP_DIFFERENTIABLE) == 0) {
      return c.check_refused([&] { c.command.backward(grads, c.inputs, outputs, 1); }, TOPS_ERROR_UNSUPPORTED,
                             "not differentiable");
    }
    const Tensors expected = c.command.backward(grads, c.inputs, outputs, 1);
    const Tensors targets = marked_like(expected);
    const std::string before = bytes_of(c.inputs) + bytes_of(targets);
    const size_t first = std::ranges::find_if(grads, [](const Tensor& g) { return bool(g); }) - grads.begin();
    const auto call = [&](const Tensors& g, const Tensors& inputs, const Tensor& target) {
      return c.command.backward(g, inputs, outputs, 0, {target});
    };
    c.check_refused([&] { call(with(grads, first, with_another_axis(grads[first])), c.inputs, targets[0]); },
                    TOPS_ERROR_SHAPE, "3]");
    c.check_refused([&] { call(grads, c.inputs, with_another_axis(targets[0])); }, TOPS_ERROR_SHAPE, "3]");
    c.check_refused([&] { call(grads, c.inputs, marked(TOPS_INT64, {4, 4})); }, TOPS_ERROR_TYPE, "int64");
    c.check_refused([&] { call(grads, c.inputs, c.inputs[0]); }, TOPS_ERROR_OVERLAP, "overlaps input");
    const tops_needs needs = c.command.needs(1);
    if (((needs.inputs | needs.input_shapes) & 1) != 0) {
      c.check_refused([&] { call(grads, with(c.inputs, 0, {}), targets[0]); }, TOPS_ERROR_SLOTS, "is needed");
    }
    CHECK(bytes_of(c.inputs) + bytes_of(targets) == before);
    CHECK(bytes_of(call(grads, c.inputs, targets[0])) == bytes_of(expected));
  });
}

}  // namespace
}  // namespace tops::test

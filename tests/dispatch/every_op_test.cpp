// Bad calls to every registered op: each is refused by name, writes nothing, and the next call works.
#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>

#include "support/api.h"

namespace tops::test {
namespace {

constexpr int kMarker = 0x5a;

Tensor marked(tops_dtype dtype, const Shape& shape) {
  Tensor x = Tensor::create(dtype, shape);
  std::memset(tops_tensor_data(x.get()), kMarker, x.count() * tops_dtype_size(dtype));
  return x;
}

bool is_dense(const Tensor& x) { return tops_tensor_kind(x.get()) == TOPS_KIND_DENSE; }

std::string bytes_of(const Tensors& tensors) {
  std::string bytes;
  for (const Tensor& x : tensors) {
    if (is_dense(x))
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

// The required attributes, and those without which an op could not take a matrix or would go by its output.
// An op that needs another must be given a value here.
Attrs needed_attrs(const tops_op* op) {
  static const Shape kSquare = {4, 4};
  static const Shape kTwice = {2};
  const std::map<std::string, tops_attr> known = {{"communicator", int_attr("communicator", 0)},
                                                  {"condition", string_attr("condition", "less")},
                                                  {"format", string_attr("format", "uint8")},
                                                  {"equation", string_attr("equation", "ij,jk")},
                                                  {"k", int_attr("k", 2)},
                                                  {"classes", int_attr("classes", 3)},
                                                  {"reduce", string_attr("reduce", "max")},
                                                  {"shift", list_attr("shift", kTwice)},
                                                  {"n_fft", int_attr("n_fft", 4)},
                                                  {"n", int_attr("n", 5)},
                                                  {"groups", int_attr("groups", 2)},
                                                  {"kernel", list_attr("kernel", kTwice)},
                                                  {"size", list_attr("size", kTwice)},
                                                  {"seed", int_attr("seed", 1)},
                                                  {"radius", float_attr("radius", 100)},
                                                  {"repetitions", list_attr("repetitions", kTwice)}};
  Attrs attrs;
  for (int32_t i = 0; const tops_attr_info* attr = tops_op_attr(op, i); ++i) {
    const std::string_view name = attr->name;
    const bool follows_output =
        std::string_view(attr->doc).find("the output given") != std::string_view::npos;
    if (attr->required != 0) {
      attrs.push_back(known.at(attr->name));
    } else if (name == "axis" && attr->default_value == nullptr) {
      attrs.push_back(int_attr("axis", 0));
    } else if (name == "factor" ||
               (name == "reduction" && std::string_view(tops_op_describe(op)->family) != "collective")) {
      attrs.push_back(name == "factor" ? list_attr("factor", kTwice) : string_attr("reduction", "none"));
    } else if (name == "scales" && attr->type == TOPS_ATTR_FLOATS) {
      attrs.push_back(float_attr("scales", 1.5));
    } else if (name == "before") {
      attrs.push_back(list_attr("before", kTwice));
    } else if (follows_output && std::string_view(attr->doc).starts_with("An integer type")) {
      attrs.push_back(dtype_attr("dtype", TOPS_INT64));
    } else if (follows_output) {
      attrs.push_back(name == "shape" ? list_attr("shape", kSquare) : dtype_attr("dtype", TOPS_FLOAT32));
    }
  }
  return attrs;
}

// A float32 matrix, unless the slot takes something else or is best left out.
Tensor valid_input(const tops_op* op, int32_t index) {
  const tops_op_info& info = *tops_op_describe(op);
  const tops_slot_info& slot = *tops_op_input(op, index);
  const std::string_view op_name = info.name;
  const std::string_view name = slot.name;
  const auto first = static_cast<float>(1 + 3 * index);
  const auto as = [](tops_dtype dtype, const Tensor& x) {
    return run("cast", {x}, {dtype_attr("dtype", dtype)});
  };
  if (op_name == "arange") return Tensor::scalar_int(index == 1 ? 9 : 2);
  if (op_name == "random_integers" && index < 2) return Tensor::scalar_int(index == 1 ? 9 : 2);
  if (op_name == "pad" && name == "value") return Tensor::scalar_int(2);
  if (op_name == "repeat" && index == 1) return Tensor::scalar_int(2);
  if (name == "repeats") return as(TOPS_INT64, counting({4}));
  if (op_name == "quantile" && index == 1) return filled({2}, 0.4F);
  if (op_name == "clip" && name == "min") return filled({4, 4}, 5);
  if (name == "cos" || name == "sin") return counting({4, 2}, first);
  if (op_name == "grouped_matmul" && name == "b") return counting({2, 4, 4}, first);
  if (op_name == "grouped_matmul" && name == "offsets") return Tensor::of<int64_t>({2}, {1, 4});
  if (op_name == "attention" && index < 3) return counting({1, 1, 4, 4}, first);
  if ((op_name == "lstm" || op_name == "gru") && index < 3)
    return counting(index == 0 ? Shape{2, 2, 2} : Shape{op_name == "lstm" ? 8 : 6, 2}, first);
  if (op_name == "causal_conv" && index == 0) return counting({2, 2, 4}, first);
  if (op_name == "gated_delta" && index < 5)
    return counting(index < 3 ? Shape{1, 2, 2, 4} : Shape{1, 2, 2}, -first);
  if (op_name.starts_with("conv") && index < 2) return counting({2, 2, 4, 3 - index}, first);
  if (op_name.ends_with("_pool") || op_name == "upsample" || op_name == "resize")
    return counting({2, 2, 4}, first);
  if (op_name == "grid_sample") return counting({2, 2, 3, 2}, first);
  if (op_name == "roi_align" && index == 0) return counting({1, 2, 4, 4}, first);
  if (op_name == "nms" && name == "scores") return counting({4}, first);
  if (name == "counter" || name == "lr" || name == "step") return Tensor::of<int64_t>({}, {5});
  if (name == "indices") return as(TOPS_INT64, filled({4, 4}, 1));
  if (name == "blocks") return as(TOPS_UINT8, counting({4, 4}, first));
  if (name == "scales") return counting({4, 2}, first);
  if (name == "condition") return as(TOPS_BOOL, counting({4, 4}));
  if (std::string_view(info.family) == "bits") return as(TOPS_INT64, counting({4, 4}, first));
  return (slot.flags & TOPS_SLOT_OPTIONAL) == 0 ? counting({4, 4}, first) : Tensor();
}

// A valid call.
struct Case {
  explicit Case(const tops_op* described)
      : op(described), info(*tops_op_describe(op)), command(info.name, needed_attrs(op)) {
    for (int32_t i = 0; i < info.input_count; ++i) inputs.push_back(valid_input(op, i));
    if (takes_list()) inputs.push_back(valid_input(op, info.input_count - 1));
  }

  const tops_slot_info& slot(size_t entry) const {
    return *tops_op_input(op, std::min(static_cast<int32_t>(entry), info.input_count - 1));
  }
  bool takes_list() const { return (slot(info.input_count - 1).flags & TOPS_SLOT_VARIADIC) != 0; }

  // With the optional outputs.
  Tensors forward(const Tensors& outputs = {}) const {
    return command.forward(inputs, outputs, {}, ~uint64_t{0});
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
    if (std::string(info.family) == "quantised" && tops_dtype_enabled(TOPS_UINT8) == 0) continue;
    if (std::string(info.family) == "fourier" && tops_dtype_enabled(TOPS_COMPLEX64) == 0) continue;
    CAPTURE(info.name);
    test(Case(tops_op_at(i)));
  }
}

void check_bad_inputs(const Case& c, const Tensors& outputs) {
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (!c.inputs[i]) continue;
    const tops_slot_info& slot = c.slot(i);
    const auto call_with = [&](const Tensor& x) { c.command.forward(with(c.inputs, i, x), outputs); };
    c.check_refused(
        [&] {
          call_with(Tensor::shape_only(TOPS_FLOAT32, {4, 4}));
        },
        TOPS_ERROR_SLOTS, slot.name);
    // Without its last entry, a list is only shorter.
    const bool ends_list = c.takes_list() && i + 1 == c.inputs.size();
    if ((slot.flags & TOPS_SLOT_OPTIONAL) == 0 && !ends_list)
      c.check_refused([&] { call_with({}); }, TOPS_ERROR_SLOTS, slot.name);
    if (!is_dense(c.inputs[i])) {
      c.check_refused([&] { call_with(filled({}, 1)); }, TOPS_ERROR_SLOTS, "must be a scalar");
    } else if (i > 0 && slot.name != std::string_view("test_elements")) {
      c.check_refused([&] { call_with(marked(c.inputs[i].dtype(), {5, 7})); }, TOPS_ERROR_SHAPE, "7");
    }
  }
  if (c.takes_list()) {
    c.check_refused([&] { c.command.forward({}, outputs); }, TOPS_ERROR_SLOTS, "is required");
  } else {
    c.check_refused([&] { c.command.forward(with(c.inputs, c.inputs.size(), c.inputs[0]), outputs); },
                    TOPS_ERROR_SLOTS, "entries");
  }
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
    if (const Tensor& x = c.inputs[0]; is_dense(x)) {
      // Past the start, so that it is not in place, and aligned for every type.
      void* inside = static_cast<char*>(tops_tensor_data(x.get())) + (x.count() > 1 ? 8 : 0);
      c.check_refused([&] { call_with(wrap(inside, {})); }, TOPS_ERROR_OVERLAP, name);
    }
    if (good.count() > 1) {
      c.check_refused([&] { call_with(wrap(memory, Shape(good.rank(), 0))); }, TOPS_ERROR_OVERLAP, "itself");
    }
    const tops_dtype other = good.dtype() == TOPS_INT64 ? TOPS_BOOL : TOPS_INT64;
    c.check_refused([&] { call_with(marked(other, good.shape())); }, TOPS_ERROR_TYPE, tops_dtype_name(other));
  }
}

TEST_CASE("every op refuses bad forward calls cleanly") {
  for_every_op([](const Case& c) {
    const Tensors expected = c.forward();
    const bool dynamic = (c.info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0;
    const Tensors outputs = dynamic ? Tensors() : marked_like(expected);
    const std::string before = bytes_of(c.inputs) + bytes_of(outputs);
    check_bad_inputs(c, outputs);
    check_bad_outputs(c, outputs);
    c.check_refused([&] { Command(c.info.name, {int_attr("nonsense", 1)}); }, TOPS_ERROR_NOT_FOUND,
                    "nonsense");
    CHECK(bytes_of(c.inputs) + bytes_of(outputs) == before);
    CHECK(bytes_of(c.forward(outputs)) == bytes_of(expected));
    if (dynamic) return;
    const Tensors inferred = c.command.infer(c.inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      CHECK((inferred[i].shape() == expected[i].shape() && inferred[i].dtype() == expected[i].dtype()));
    }
  });
}

TEST_CASE("an op that does not say so refuses complex tensors and scalars by name") {
  NEEDS_DTYPE(TOPS_COMPLEX64);
  for_every_op([&](const Case& c) {
    if ((c.info.flags & TOPS_OP_TAKES_COMPLEX) != 0) return;
    for (const Tensor& x : {Tensor::create(TOPS_COMPLEX64, {4, 4}), Tensor::scalar_complex(1, 2)}) {
      for (size_t i = 0; i < c.inputs.size(); ++i)
        c.check_refused([&] { c.command.forward(with(c.inputs, i, x)); }, TOPS_ERROR_TYPE,
                        "takes no complex numbers");
    }
  });
}

TEST_CASE("only an op that says so takes a storage type") {
  for (const tops_dtype dtype : {TOPS_FLOAT8_E4M3FN, TOPS_FLOAT8_E5M2}) {
    NEEDS_DTYPE(dtype);
    for_every_op([&](const Case& c) {
      const auto check_call = [&](const std::function<void()>& call) {
        if ((c.info.flags & TOPS_OP_TAKES_STORAGE_TYPES) != 0) return call();
        c.check_refused(call, TOPS_ERROR_TYPE, tops_dtype_name(dtype));
      };
      for (size_t i = 0; i < c.inputs.size(); ++i)
        check_call([&] { c.command.forward(with(c.inputs, i, marked(dtype, {4, 4}))); });
      Attrs attrs = needed_attrs(c.op);
      std::erase_if(attrs, [](const tops_attr& attr) { return attr.type == TOPS_ATTR_DTYPE; });
      attrs.push_back(dtype_attr("dtype", dtype));
      for (int32_t i = 0; i < c.info.attr_count; ++i) {
        if (tops_op_attr(c.op, i)->type == TOPS_ATTR_DTYPE)
          check_call([&] { run(c.info.name, c.inputs, attrs); });
      }
    });
  }
}

TEST_CASE("every op refuses bad backward calls cleanly") {
  for_every_op([](const Case& c) {
    const Tensors outputs = c.forward();
    Tensors grads;
    for (const Tensor& out : outputs) {
      const bool has_gradient = out.dtype() == TOPS_FLOAT32 || out.dtype() == TOPS_COMPLEX64;
      grads.push_back(has_gradient
                          ? run("cast", {counting(out.shape(), 1)}, {dtype_attr("dtype", out.dtype())})
                          : Tensor());
    }
    if ((c.info.flags & TOPS_OP_DIFFERENTIABLE) == 0) {
      return c.check_refused([&] { c.command.backward(grads, c.inputs, outputs, 1); }, TOPS_ERROR_UNSUPPORTED,
                             "not differentiable");
    }
    size_t slot = 0;
    while ((c.slot(slot).flags & TOPS_SLOT_DIFFERENTIABLE) == 0) ++slot;
    const uint64_t wanted = uint64_t{1} << slot;
    const Tensors expected = c.command.backward(grads, c.inputs, outputs, wanted);
    const Tensors targets = marked_like(expected);
    const std::string before = bytes_of(c.inputs) + bytes_of(targets);
    const size_t first = std::ranges::find_if(grads, [](const Tensor& g) { return bool(g); }) - grads.begin();
    const auto call = [&](const Tensors& g, const Tensors& inputs, const Tensor& target) {
      return c.command.backward(g, inputs, outputs, 0, with(targets, slot, target));
    };
    c.check_refused(
        [&] { call(with(grads, first, with_another_axis(grads[first])), c.inputs, targets[slot]); },
        TOPS_ERROR_SHAPE, "3]");
    c.check_refused([&] { call(grads, c.inputs, with_another_axis(targets[slot])); }, TOPS_ERROR_SHAPE, "3]");
    c.check_refused([&] { call(grads, c.inputs, marked(TOPS_INT64, targets[slot].shape())); },
                    TOPS_ERROR_TYPE, "int64");
    c.check_refused([&] { call(grads, c.inputs, c.inputs[slot]); }, TOPS_ERROR_OVERLAP, "overlaps input");
    const tops_needs needs = c.command.needs(wanted);
    if (((needs.inputs | needs.input_shapes) & wanted) != 0) {
      c.check_refused([&] { call(grads, with(c.inputs, slot, {}), targets[slot]); }, TOPS_ERROR_SLOTS,
                      "is needed");
    }
    CHECK(bytes_of(c.inputs) + bytes_of(targets) == before);
    CHECK(bytes_of(call(grads, c.inputs, targets[slot])) == bytes_of(expected));
  });
}

}  // namespace
}  // namespace tops::test

#include "graph/programs.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace tops::test {
namespace {

class Chooser {
 public:
  explicit Chooser(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t bound) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(bound)); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class T> T from(const std::vector<T>& items) { return items[below(std::ssize(items))]; }
  // Mostly the newest, so that chains form.
  Tensor recent(const Tensors& pool) { return one_in(3) ? from(pool) : pool.back(); }

 private:
  std::mt19937_64 engine_;
};

Attrs random_attrs(const tops_op* op, Chooser& choose) {
  Attrs attrs;
  for (int32_t i = 0; i < tops_op_describe(op)->attr_count; ++i) {
    const tops_attr_info& info = *tops_op_attr(op, i);
    if (std::string_view(info.name) == "reduction") return {string_attr(info.name, "none")};
    if (info.required == 0 && choose.one_in(2)) continue;
    if (info.choice_count > 0)
      attrs.push_back(string_attr(info.name, info.choices[choose.below(info.choice_count)]));
    if (info.type == TOPS_ATTR_FLOAT) attrs.push_back(float_attr(info.name, 0.3));
    if (info.type == TOPS_ATTR_BOOL) attrs.push_back(bool_attr(info.name, true));
  }
  return attrs;
}

Tensor elementwise_step(const Ops& ops, const Tensors& pool, Chooser& choose) {
  static const std::vector<const tops_op*> kOps = elementwise_ops();
  const tops_op* op = choose.from(kOps);
  const tops_op_info& info = *tops_op_describe(op);
  Tensors inputs = {choose.recent(pool)};
  for (int32_t i = 1; i < info.input_count; ++i) {
    const bool is_absent = (tops_op_input(op, i)->flags & TOPS_SLOT_OPTIONAL) != 0 && choose.one_in(2);
    inputs.push_back(is_absent          ? Tensor()
                     : choose.one_in(5) ? number(0.7)
                     : choose.one_in(5) ? Tensor::scalar_int(3)
                                        : choose.from(pool));
  }
  // The sign of a computed NaN is not promised, and these two would make a number of it.
  const bool reads_sign =
      std::string_view(info.name) == "signbit" || std::string_view(info.name) == "copysign";
  if (reads_sign && tops_tensor_kind(inputs.back().get()) != TOPS_KIND_SCALAR)
    inputs.back() = ops("nan_to_num", {inputs.back()});
  const Command command(info.name, random_attrs(op, choose));
  Tensor result = ops.all(command, inputs)[0];
  if (!choose.one_in(4)) return result;
  const int64_t slot = choose.below(info.input_count);
  return ops.backward(command, {result}, inputs, {result}, uint64_t{1} << slot)[slot];
}

Tensor reduction_step(const Ops& ops, const Tensor& x, Chooser& choose) {
  Shape axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (choose.one_in(2)) axes.push_back(axis);
  }
  const bool is_place = choose.one_in(6);
  const char* op = is_place ? choose.from<const char*>({"argmax", "argmin"})
                            : choose.from<const char*>({"sum", "sum", "mean", "max", "min", "prod", "var",
                                                        "std", "logsumexp", "entropy"});
  return ops(
      op, {x},
      {is_place ? int_attr("axis", choose.below(3)) : list_attr("axes", axes), bool_attr("keepdims", true)});
}

// Into a result or a view of it, from operands that may share its memory.
void overwrite_step(const Ops& ops, const Tensors& pool, const Tensor& result, Chooser& choose) {
  const int64_t axis = choose.below(3);
  const int64_t extent = result.shape()[axis];
  const int64_t start = choose.below(extent / 2 + 1);
  const int64_t way = choose.below(4);
  const auto part = [&](const Tensor& x) {
    if (way == 0 && x.shape()[axis] == extent) return x.slice(axis, start, extent, 2);
    return way == 1 ? x.flip(axis) : x;
  };
  const Tensor x = part(choose.one_in(2) ? result : choose.from(pool));
  const Tensor y = part(choose.from(pool));
  const int64_t kind = choose.below(5);
  if (kind == 0) {
    ops.backward(Command("multiply"), {x}, {part(result), y}, {}, 0, {part(result)}, 1);
  } else if (kind < 3) {
    ops.into(part(result), "cast", {choose.one_in(3) ? number(1) : y});
  } else {
    ops.into(part(result), kind == 3 ? "subtract" : "maximum", {x, y});
  }
}

}  // namespace

std::vector<const tops_op*> elementwise_ops() {
  constexpr std::array kFamilies = {"transform",    "compare",    "arithmetic", "maths",
                                    "trigonometry", "activation", "selection",  "loss",
                                    "division",     "bits",       "special"};
  std::vector<const tops_op*> found;
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const std::string_view family = tops_op_describe(tops_op_at(i))->family;
    const bool is_elementwise = std::string_view(tops_op_describe(tops_op_at(i))->name) != "cross_entropy";
    if (is_elementwise && std::ranges::count(kFamilies, family) != 0) found.push_back(tops_op_at(i));
  }
  return found;
}

Tensor random_tensor(tops_dtype dtype, const Shape& shape, uint64_t seed) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  Chooser choose(seed);
  std::vector<float> numbers(count);
  for (float& value : numbers) value = static_cast<float>(choose.below(1 << 22)) / (1 << 20) - 2;
  return run("cast", {Tensor::of(shape, numbers)}, {dtype_attr("dtype", dtype)});
}

Tensors random_inputs(const std::vector<tops_dtype>& dtypes, const Shape& shape, uint64_t seed,
                      const std::function<Tensor(const Tensor&)>& place) {
  Chooser choose(seed);
  Tensors inputs;
  for (int64_t count = 2 + choose.below(9); count > 0; --count) {
    Shape own = shape;
    for (int64_t& extent : own) extent = !inputs.empty() && choose.one_in(6) ? 1 : extent;
    const tops_dtype dtype = choose.one_in(2) ? dtypes[0] : choose.from(dtypes);
    const int64_t layout = choose.below(10);
    if (layout == 0) std::swap(own[0], own[2]);
    if (layout == 1) own[2] *= 2;
    const Tensor x = place(random_tensor(dtype, own, seed * 100 + count));
    inputs.push_back(layout == 0   ? x.permute({2, 1, 0})
                     : layout == 1 ? x.slice(2, 1, own[2], 2)
                     : layout == 2 ? x.flip(choose.below(3))
                                   : x);
  }
  return inputs;
}

Trace any_program(const Ops& ops, const Tensors& inputs, uint64_t seed, Overwrites overwrites) {
  Chooser choose(seed);
  Trace trace;
  Tensors results;
  Tensors pool(inputs.rbegin(), inputs.rend());
  for (int64_t steps = 2 + choose.below(choose.one_in(8) ? 80 : 14); steps > 0; --steps) {
    const int64_t kind = choose.below(20);
    try {
      if (overwrites == Overwrites::Yes && !results.empty() && choose.one_in(3)) {
        overwrite_step(ops, pool, choose.recent(results), choose);
      } else if (kind == 0) {
        pool.push_back(choose.recent(pool).flip(choose.below(3)));
      } else if (kind < 3) {
        pool.push_back(trace.results.emplace_back(reduction_step(ops, pool.back(), choose)));
        pool.push_back(choose.from(inputs));
      } else if (kind < 6) {
        const tops_attr dtype = dtype_attr("dtype", choose.from(inputs).dtype());
        pool.push_back(ops("cast", {choose.recent(pool)}, {dtype, bool_attr("saturate", choose.one_in(2))}));
        results.push_back(pool.back());
      } else {
        pool.push_back(results.emplace_back(elementwise_step(ops, pool, choose)));
      }
    } catch (const Error& error) {
      trace.refusals.emplace_back(error.what());
    }
    if (choose.one_in(12)) trace.results.push_back(pool.back());
  }
  trace.results.push_back(pool.back());
  return trace;
}

Tensor smooth_program(const Ops& ops, const Tensors& inputs, uint64_t seed) {
  Chooser choose(seed);
  const Shape shape = inputs[0].shape();
  const auto transposed = [](const Tensor& x) { return x.permute({1, 0}); };
  const auto row_major = [&](const Tensor& x) { return ops("copy", {x}); };
  const std::vector<std::function<Tensor(Tensor, Tensor)>> steps = {
      [&](const Tensor& x, const Tensor& y) {
        return ops("add", {x, y});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("subtract", {x, y});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("multiply", {x, ops("tanh", {y})});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("divide", {x, ops("add", {ops("square", {y}), number(1)})});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("logaddexp", {x, y});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("swiglu", {ops("sin", {x}), y});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops(choose.from<const char*>({"gelu", "sigmoid", "one_minus", "atan"}), {x});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("where", {ops("greater", {ops("tril", {ops("ones_like", {x})}), number(0)}), x, y});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("softmax", {x}, {int_attr("axis", choose.below(2))});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("layer_norm", {x, y.slice(0, 0, 1).reshape({-1})}, {float_attr("eps", 0.1)});
      },
      [&](const Tensor& x, const Tensor& y) {
        return ops("matmul", {ops("tanh", {ops("matmul", {x, transposed(y)})}), x});
      },
      [&](const Tensor& x, const Tensor& y) {
        const char* op = choose.from<const char*>({"sum", "mean", "logsumexp"});
        return ops("multiply", {ops("cos", {ops(op, {x}, {int_attr("axes", 0)})}), y});
      },
      [&](const Tensor& x, const Tensor& y) {
        const int64_t cut = choose.below(shape[1] + 1);
        return ops("concat", {x.slice(1, cut, shape[1]), y.slice(1, 0, cut)}, {int_attr("axis", 1)});
      },
      [&](const Tensor& x, const Tensor&) {
        return ops("concat", {x.slice(0, 1, shape[0], 2), x.slice(0, 0, shape[0], 2)});
      },
      [&](const Tensor& x, const Tensor&) { return x.flip(choose.below(2)); },
      [&](const Tensor& x, const Tensor&) { return x.slice(1, 1, 2).broadcast(shape); },
      [&](const Tensor& x, const Tensor&) {
        return transposed(row_major(x).reshape({shape[1], shape[0]}));
      },
      [&](const Tensor& x, const Tensor&) { return row_major(transposed(x)).reshape(shape); },
      [&](const Tensor& x, const Tensor&) { return ops("cumulative_sum", {x}, {int_attr("axis", 1)}); },
  };
  Tensors pool = inputs;
  for (int64_t count = 1 + choose.below(20); count > 0; --count) {
    const Tensor x = choose.recent(pool);
    const Tensor y = choose.from(pool);
    pool.push_back(choose.from(steps)(x, y));
  }
  const Tensor other = ops("sin", {choose.from(pool)});
  return ops("sum", {ops("multiply", {pool.back(), other})});
}

Tensor overwriting_program(const Ops& ops, const Tensors& inputs, int64_t rows, uint64_t seed,
                           const std::function<void(int64_t)>& between) {
  Chooser choose(seed);
  const auto half = [&](const Tensor& x) {
    const int64_t way = choose.below(5);
    const Tensor part = way < 3 ? x.slice(1, way, way + 2) : x.slice(1, way - 3, 4, 2);
    return choose.one_in(4) ? part.flip(choose.below(2)) : part;
  };
  const auto transposed = [](const Tensor& x) { return x.permute({1, 0}); };
  Tensors results = {ops("sin", {inputs[0]})};
  Tensors pool = inputs;
  pool.push_back(results[0]);
  const auto add = [&](const Tensor& result) { pool.push_back(results.emplace_back(result)); };
  // Each is given a result to write, and two operands.
  using In = const Tensor&;
  const std::vector<std::function<void(In, In, In)>> steps = {
      [&](In, In x, In y) {
        add(ops("multiply", {x, ops("tanh", {y})}));
      },
      [&](In, In x, In y) {
        add(ops("subtract", {x, y.slice(1, 1, 2)}));
      },
      [&](In, In x, In y) {
        add(ops("matmul",
                {x, ops("tanh", {ops("multiply", {ops("matmul", {transposed(x), y}), number(0.1)})})}));
      },
      [&](In, In x, In) { pool.push_back(x.flip(choose.below(2))); },
      [&](In, In x, In) {
        const char* op = choose.from<const char*>({"sum", "mean", "logsumexp", "var"});
        pool.push_back(ops("cos", {ops(op, {x}, {int_attr("axes", 0)})}).broadcast({rows, 4}));
      },
      [&](In out, In, In) { ops.into(out, "tanh", {out}); },
      [&](In out, In x, In) {
        ops.into(out, "add", {out, ops("sin", {x})});
      },
      [&](In out, In x, In) { ops.into(out, "copy", {ops("cos", {x.slice(0, 0, 1)})}); },
      [&](In out, In, In) { ops.into(half(out), "cast", {number(0.5)}); },
      [&](In out, In, In) { ops.into(out.slice(1, 0, 2), "sigmoid", {out.slice(1, 2, 4)}); },
      [&](In out, In, In) {
        ops.into(out.reshape({-1}).slice(0, 1, 3), "sin", {out.reshape({-1}).slice(0, 1, 3)});
      },
      [&](In out, In x, In) {
        const Tensor part = half(out);
        ops.into(part, "multiply", {part, ops("cos", {half(x)})});
      },
      [&](In out, In x, In) {
        const Tensor row = ops("sin", {x});
        ops.into(transposed(out).slice(0, 3, 4).reshape({rows}), "sum", {transposed(row)},
                 {int_attr("axes", 0)});
      },
      [&](In out, In x, In y) {
        const Tensor g = ops("sin", {y});
        ops.backward(Command("atan"), {half(g)}, {ops("negative", {half(x)})}, {}, 0, {out.slice(1, 1, 3)},
                     1);
      },
  };
  for (int64_t count = 1 + choose.below(16); count > 0; --count) {
    between(choose.below(1000));
    const Tensor out = choose.recent(results);
    const Tensor x = choose.recent(pool);
    const Tensor y = choose.from(pool);
    choose.from(steps)(out, x, y);
  }
  const Tensor other = ops("sin", {choose.from(pool)});
  return ops("sum", {ops("multiply", {results.back(), other})});
}

Tensors network_weights(tops_dtype dtype, int rank, int64_t channels, uint64_t seed) {
  const auto filters = [&](int64_t inputs, int64_t extent) {
    Shape shape(rank, extent);
    shape[0] = channels;
    shape[1] = inputs;
    return shape;
  };
  Tensors weights;
  for (const Shape& shape : {filters(channels, 3), filters(channels, 1), filters(1, 3), filters(channels, 2),
                             Shape{channels, channels}, Shape{channels}, Shape{channels}, Shape{channels}})
    weights.push_back(run("multiply", {random_tensor(dtype, shape, seed + weights.size()), number(0.1)}));
  return weights;
}

Tensors network_program(const Ops& ops, const Tensors& images, const Tensors& weights, const Shape& shape,
                        uint64_t seed) {
  enum { kDense, kPointwise, kDepthwise, kHalving, kMatrix, kBias, kScale, kStatistic };
  Chooser choose(seed);
  const int64_t channels = shape[1];
  const int64_t rank = std::ssize(shape);
  Shape spatial(rank - 2);
  std::iota(spatial.begin(), spatial.end(), 2);
  Shape to_last = {0};
  to_last.insert(to_last.end(), spatial.begin(), spatial.end());
  to_last.push_back(1);
  Shape to_first = {0, rank - 1};
  for (const int64_t axis : spatial) to_first.push_back(axis - 1);
  const tops_attr padded = int_attr("padding", 1);
  const auto maybe = [&](int weight) { return choose.one_in(3) ? Tensor() : weights[weight]; };
  const auto fixed_norm = [&](const Tensor& x) {
    const Tensor scale = maybe(kScale);
    return ops("batch_norm",
               {x, scale, maybe(kBias), weights[kStatistic], ops("exp", {weights[kStatistic]})});
  };
  const auto linear = [&](const Tensor& x) { return ops("matmul", {x, weights[kMatrix], maybe(kBias)}); };
  using In = const Tensor&;
  const std::vector<std::function<Tensor(In, In)>> steps = {
      [&](In x, In) {
        return ops("conv", {x, weights[kDense], maybe(kBias)}, {padded});
      },
      [&](In x, In) {
        return ops("conv", {x, ops("negative", {weights[kPointwise]}), maybe(kBias)});
      },
      [&](In x, In) {
        return fixed_norm(ops("conv", {x, weights[kPointwise]}));
      },
      [&](In x, In) {
        return ops("conv", {x, weights[kDepthwise]}, {padded, int_attr("groups", channels)});
      },
      [&](In x, In) {
        const Tensor half = ops("conv", {x, weights[kHalving]}, {int_attr("stride", 2)});
        return ops("conv_transpose", {half, weights[kHalving], maybe(kBias)}, {int_attr("stride", 2)});
      },
      [&](In x, In) {
        const Tensor half = ops(choose.one_in(2) ? "max_pool" : "average_pool", {x}, {int_attr("kernel", 2)});
        const char* mode = choose.one_in(2) ? "nearest" : "linear";
        return ops("upsample", {half}, {int_attr("factor", 2), string_attr("mode", mode)});
      },
      [&](In x, In) {
        return ops(choose.one_in(2) ? "max_pool" : "average_pool", {x},
                   {int_attr("kernel", 3), int_attr("stride", 1), padded});
      },
      [&](In x, In) {
        const Shape widths(rank - 2, 1);
        const Tensor wider = ops("pad", {x}, {list_attr("before", widths), list_attr("after", widths)});
        return ops("conv", {wider, weights[kDense]});
      },
      [&](In x, In) { return fixed_norm(x); },
      [&](In x, In) {
        return ops("batch_norm", {x, weights[kScale], maybe(kBias)});
      },
      [&](In x, In) {
        return ops("group_norm", {x, weights[kScale]}, {int_attr("groups", 2)});
      },
      [&](In x, In) {
        return ops(choose.from<const char*>({"relu", "silu", "tanh"}), {x});
      },
      [&](In x, In y) {
        return ops("relu", {ops("add", {x, y})});
      },
      [&](In x, In y) {
        return ops("multiply", {ops("sigmoid", {y}), ops("add", {x, number(0.5)})});
      },
      [&](In x, In) {
        return ops(choose.one_in(2) ? "add" : "multiply",
                   {x, ops("tanh", {ops("max_pool", {images[1]}, {int_attr("kernel", 1)})})});
      },
      [&](In x, In) {
        const Tensor mean = ops("mean", {x}, {list_attr("axes", spatial), bool_attr("keepdims", true)});
        return ops("multiply", {x, ops("sigmoid", {ops("conv", {mean, weights[kPointwise]})})});
      },
      [&](In x, In y) {
        return ops("concat", {x.slice(1, 1, channels), y.slice(1, 0, 1).flip(-1)}, {int_attr("axis", 1)});
      },
      [&](In x, In y) {
        const Tensor out = ops("conv", {x, weights[kPointwise]});
        ops.into(out.slice(1, 0, channels, 2), "sin", {y.slice(1, 1, channels, 2)});
        return out;
      },
      [&](In x, In) {
        return ops("sin", {ops("copy", {x}).reshape({shape[0], -1})}).reshape(shape);
      },
      [&](In x, In) { return ops("gelu", {linear(ops("copy", {x.permute(to_last)}))}).permute(to_first); },
      [&](In x, In) {
        const Tensor rows = x.permute(to_last);
        const Tensors parts = {linear(rows), linear(rows), linear(rows)};
        return ops("add",
                   {ops("softmax", {parts[0]}), ops("multiply", {ops("softmax", {parts[1]}), parts[2]})})
            .permute(to_first);
      },
  };
  Tensors results;
  Tensors pool = {images[0]};
  for (int64_t count = 2 + choose.below(12); count > 0; --count) {
    const Tensor x = choose.recent(pool);
    const Tensor y = choose.from(pool);
    pool.push_back(choose.from(steps)(x, y));
    if (choose.one_in(10)) results.push_back(pool.back());
  }
  results.push_back(ops("sum", {ops("sin", {pool.back()})}));
  return results;
}

}  // namespace tops::test

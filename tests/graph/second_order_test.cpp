// Gradients of gradients.
#include <algorithm>
#include <limits>

#include "graph/differences.h"
#include "graph/programs.h"
#include "graph/varying.h"

namespace tops::test {
namespace {

using Doubles = std::vector<double>;

Tensor doubles(const Doubles& values) { return Tensor::of<double>({std::ssize(values)}, values); }

// The magnitudes lie between `low` and `high`.
struct Range {
  double low;
  double high;
  bool is_signed;
};

Tensor drawn(const Shape& shape, Range range, uint64_t seed) {
  Tensor x = random_tensor(TOPS_FLOAT64, shape, seed);
  for (double& element : std::span(x.data<double>(), x.count())) {
    const double size = range.low + (range.high - range.low) * std::abs(element) / 2;
    element = range.is_signed ? std::copysign(size, element) : size;
  }
  return x;
}

bool is_variable(const Tensor& x) {
  return x && tops_tensor_kind(x.get()) != TOPS_KIND_SCALAR && x.dtype() == TOPS_FLOAT64;
}

// An op, with a function of its gradients whose derivatives are to be checked.
class Problem {
 public:
  Problem(const Command& command, const Tensors& operands) : command_(command), operands_(operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_variable(operands[i])) slots_.push_back(i);
    }
    for (const size_t slot : slots_) variables_.push_back(operands[slot]);
    if (slots_.empty()) return;
    variables_.push_back(random_tensor(TOPS_FLOAT64, command.infer(operands)[0].shape(), 7));
    for (const Tensor& x : variables_)
      weights_.push_back(random_tensor(TOPS_FLOAT64, x.shape(), 8 + weights_.size()));
  }

  bool is_in_domain() const { return !slots_.empty() && std::isfinite(eager()); }

  // As it is; or recorded by hand, with extents of 1 that all vary.
  void check(bool is_by_hand) const {
    CAPTURE(is_by_hand);
    const Graph graph;
    const Ops ops = graph.ops();
    Tensors given;
    const auto input = [&](const Tensor& x) {
      if (!x || tops_tensor_kind(x.get()) == TOPS_KIND_SCALAR) return x;
      given.push_back(x);
      if (!is_by_hand) return graph.input(x);
      Tensor symbol = graph.input(Tensor::shape_only(x.dtype(), Shape(x.rank(), 1)));
      for (int axis = 0; axis < x.rank(); ++axis) {
        const std::string name = "n" + std::to_string(given.size()) + "_" + std::to_string(axis);
        client::check(tops_graph_name_axis(graph.get(), symbol.get(), axis, name.c_str()));
      }
      return symbol;
    };
    Tensors operands;
    Tensors weights;
    for (const Tensor& x : operands_) operands.push_back(input(x));
    for (const Tensor& x : weights_) weights.push_back(input(x));
    const Tensor seed = input(variables_.back());
    Tensors by = picked(operands);
    const Tensors first =
        is_by_hand ? backward(ops, operands, seed) : graph.grad(ops.all(command_, operands)[0], by, seed);
    by.push_back(seed);
    const Tensors second = graph.grad(dot(ops, first, weights), by);
    const Tensor of_second = dot(ops, second, weights);
    const Plan lower = graph.output({of_second}).output(second).compile();
    const Tensors found = graph.output(graph.grad(of_second, by)).compile().run(given);
    for (size_t i = 0; i < by.size(); ++i) {
      CAPTURE(i);
      check_differences(found[1 + i], variables_[i], [&] { return eager(); });
      INFO("the third order");
      check_differences(found[1 + by.size() + i], variables_[i],
                        [&] { return *lower.run(given)[0].data<double>(); });
    }
  }

  void check() const {
    check(false);
    check(true);
  }

 private:
  Tensors picked(const Tensors& all) const {
    Tensors some;
    for (const size_t slot : slots_) some.push_back(all[slot]);
    return some;
  }

  Tensors backward(const Ops& ops, const Tensors& operands, const Tensor& seed) const {
    uint64_t wanted = 0;
    for (const size_t slot : slots_) wanted |= uint64_t{1} << slot;
    return picked(ops.backward(command_, {seed}, operands, ops.all(command_, operands), wanted));
  }

  double eager() const {
    return *dot(Ops(), backward(Ops(), operands_, variables_.back()), weights_).data<double>();
  }

  const Command& command_;
  Tensors operands_;
  std::vector<size_t> slots_;
  Tensors variables_;  // the operands in those slots, and then the output's gradient
  Tensors weights_;
};

// The defaults, then each choice, and then other numbers and flags.
std::vector<Attrs> attribute_sets(const tops_op* op) {
  Attrs required;
  Attrs others;
  Attrs choices;
  for (int32_t i = 0; i < tops_op_describe(op)->attr_count; ++i) {
    const tops_attr_info& info = *tops_op_attr(op, i);
    if (info.required != 0) required.push_back(string_attr(info.name, "less"));
    if (info.type == TOPS_ATTR_FLOAT) others.push_back(float_attr(info.name, 0.7));
    if (info.type == TOPS_ATTR_BOOL) others.push_back(bool_attr(info.name, true));
    for (int32_t choice = 1; choice < info.choice_count && info.required == 0; ++choice)
      choices.push_back(string_attr(info.name, info.choices[choice]));
  }
  std::vector<Attrs> sets = {{}};
  for (const tops_attr& one : choices) sets.push_back({one});
  for (const tops_attr& one : others) sets.push_back({one});
  if (others.size() > 1) sets.push_back(others);
  for (Attrs& set : sets) set.insert(set.end(), required.begin(), required.end());
  return sets;
}

enum class Form { Plain, Broadcast, Scalars, FirstScalar, Absent };

Tensors operands_for(const tops_op* op, Form form, Range range) {
  const tops_op_info& info = *tops_op_describe(op);
  const bool is_loss = std::string_view(info.family) == "loss";
  const std::vector<Shape> shapes = {is_loss ? Shape{2, 3} : Shape{2, 1}, {3}, {2, 1}, {3}};
  Tensors operands;
  for (int32_t i = 0; i < info.input_count; ++i) {
    const tops_slot_info& slot = *tops_op_input(op, i);
    Tensor x = drawn(form == Form::Broadcast ? shapes[i] : Shape{2, 3}, range, 20 + i);
    if ((slot.flags & TOPS_SLOT_DIFFERENTIABLE) == 0) {
      x = run("greater", {x, number(0.5)});
    } else if (form == Form::Absent && (slot.flags & TOPS_SLOT_OPTIONAL) != 0) {
      x = Tensor();
    } else if (form == Form::Scalars && i == info.input_count - 1) {
      x = Tensor::scalar_int(3);
    } else if (form == Form::FirstScalar && i == 0 && !is_loss) {
      x = number(range.high);
    } else if (i == 0 && std::string_view(info.name).starts_with("igamma")) {
      // There is no second derivative by a alone, so it is made no variable.
      x = run("cast", {x}, {dtype_attr("dtype", TOPS_FLOAT32)});
    }
    operands.push_back(x);
  }
  return operands;
}

bool is_differentiable(const tops_op* op) {
  return (tops_op_describe(op)->flags & TOPS_OP_DIFFERENTIABLE) != 0;
}

// The derivative of the given order of a function of one tensor, for each element if that is elementwise.
Tensor derivative(int order, const Tensor& data,
                  const std::function<Tensor(const Ops&, const Tensor&)>& function) {
  const Graph graph;
  const Tensor x = graph.input(data);
  Tensor y = function(graph.ops(), x);
  for (int i = 0; i < order; ++i) y = graph.grad(y, {x})[0];
  return graph.output({y}).compile().run({data})[0];
}

// A null operand stands for x.
Doubles second(const char* op, const Doubles& at, Tensors operands = {Tensor()}, const Attrs& attrs = {}) {
  return derivative(2, doubles(at),
                    [&](const Ops& ops, const Tensor& x) {
                      *std::ranges::find(operands, nullptr, &Tensor::get) = x;
                      return ops(op, operands, attrs);
                    })
      .values<double>();
}

}  // namespace

TEST_CASE("every elementwise op has second and third derivatives") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  for (const tops_op* op : elementwise_ops()) {
    const tops_op_info& info = *tops_op_describe(op);
    if (!is_differentiable(op) || std::string_view(info.name) == "softshrink") continue;  // a plugin's
    const std::vector<Attrs> sets = attribute_sets(op);
    for (size_t set = 0; set < sets.size(); ++set) {
      const Command command(info.name, sets[set]);
      int checked = 0;
      for (const Range range :
           {Range{0.2, 1.3, true}, {0.1, 0.9, false}, {1.8, 4.4, true}, {1.8, 4.4, false}}) {
        for (const Form form :
             {Form::Plain, Form::Broadcast, Form::Scalars, Form::FirstScalar, Form::Absent}) {
          if (form != Form::Plain && info.input_count == 1) continue;
          CAPTURE(info.name, set, range.low, range.is_signed, form);
          const Problem problem(command, operands_for(op, form, range));
          if (!problem.is_in_domain()) continue;
          problem.check(checked % 2 == 0);
          if (checked++ == 0) problem.check(false);
        }
      }
      CAPTURE(info.name, set);
      CHECK(checked > 0);
    }
  }
}

TEST_CASE("igamma has a mixed second derivative, but none by a alone") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Command command("igamma");
  const Tensors data = {doubles({0.3, 1, 2.5, 40}), doubles({0.7, 2, 1.5, 43})};
  const Graph graph;
  const Tensors given = graph.inputs(data);
  const Tensors first = graph.grad(graph.ops().all(command, given)[0], given);
  graph.output(graph.grad(first[0], {given[1]})).output(graph.grad(first[1], {given[0]}));
  const Tensors mixed = graph.compile().run(data);
  const auto total_density = [&] {
    return *run("sum", {command.backward({doubles({1, 1, 1, 1})}, data, {}, 0b10)[1]}).data<double>();
  };
  for (const Tensor& found : mixed) check_differences(found, data[0], total_density);
  CHECK(refusal([&] { graph.grad(first[0], {given[0]}); }, TOPS_ERROR_UNSUPPORTED, {"by a alone"}) ==
        "as expected");
  CHECK(second("igamma", {0, 0, 0, 0},
               {run("cast", {doubles({1, 1.5, 2, 3})}, {dtype_attr("dtype", TOPS_FLOAT32)}), Tensor()}) ==
        Doubles{-1, std::numeric_limits<double>::infinity(), 1, 0});
}

TEST_CASE("every reduction has second and third derivatives") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const std::vector<Shape> axes = {{0, 2}, {-2}, {}};
  const std::vector<Attrs> ways = {{},
                                   {list_attr("axes", axes[0])},
                                   {list_attr("axes", axes[1]), bool_attr("keepdims", true)},
                                   {list_attr("axes", axes[2])}};
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const tops_op_info& info = *tops_op_describe(tops_op_at(i));
    const std::string_view family = info.family;
    if ((family != "reduction" && family != "statistic") || !is_differentiable(tops_op_at(i))) continue;
    int checked = 0;
    for (size_t way = 0; way < ways.size(); ++way) {
      for (const bool is_signed : {true, false}) {
        CAPTURE(info.name, way, is_signed);
        const Command command(info.name, ways[way]);
        const Problem problem(command, {drawn({2, 3, 2}, {0.3, 1.5, is_signed}, 3)});
        if (!problem.is_in_domain()) continue;
        problem.check();
        ++checked;
        break;
      }
    }
    CAPTURE(info.name);
    CHECK(checked == std::ssize(ways));
  }
  const Tensor x = drawn({3, 4}, {0.3, 1.5, true}, 4);
  const double infinity = std::numeric_limits<double>::infinity();
  for (const double ord : {0.0, 0.5, 1.0, 3.0, -1.5, infinity, -infinity}) {
    CAPTURE(ord);
    Problem(Command("vector_norm", {int_attr("axes", 1), float_attr("ord", ord)}), {x}).check();
  }
  for (const char* op : {"var", "std"})
    Problem(Command(op, {int_attr("axes", 0), float_attr("correction", 1)}), {x}).check();
}

TEST_CASE("a product's second and third derivatives are right with any number of zeros") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Shape axes = {0, 2};
  for (int zeros = 0; zeros <= 5; ++zeros) {
    CAPTURE(zeros);
    const Tensor x = drawn({2, 2, 3}, {0.5, 1.5, true}, 5);
    for (int i = 0; i < zeros; ++i) x.data<double>()[std::array{7, 2, 6, 0, 8}[i]] = 0;
    x.data<double>()[4] = 1e-13;
    Problem(Command("prod", {list_attr("axes", axes)}), {x}).check();
  }
}

// The formula for the second would give a wrong fourth where a slice has three zeros.
TEST_CASE("a product's fourth derivative is refused") {
  const Graph graph;
  const Tensor x = graph.input(counting({5}));
  Tensor y = graph.ops()("prod", {x});
  for (int order = 1; order <= 3; ++order) y = graph.grad(y, {x})[0];
  CHECK_REFUSED(graph.grad(y, {x}), UNSUPPORTED, "command 0: prod has no derivative beyond the third");
}

TEST_CASE("matmul and casts have second and third derivatives") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const std::vector<std::vector<Shape>> problems = {{{2, 3}, {3, 2}, {2}},
                                                    {{3}, {2, 3, 2}, {2, 1}},
                                                    {{2, 1, 2, 3}, {2, 3, 1}},
                                                    {{2, 3}, {3}},
                                                    {{3}, {3}, {}}};
  for (const std::vector<Shape>& shapes : problems) {
    Tensors operands;
    for (const Shape& shape : shapes) operands.push_back(random_tensor(TOPS_FLOAT64, shape, operands.size()));
    Problem(Command("matmul"), operands).check();
  }
  for (const char* op : {"cast", "copy"})
    Problem(Command(op), {random_tensor(TOPS_FLOAT64, {2, 2}, 1)}).check();
}

TEST_CASE("second derivatives are numbers at zeros, kinks and infinities") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const double infinity = std::numeric_limits<double>::infinity();
  const Tensor x;
  CHECK(second("pow", {0, 0, 0, 0, -2}, {x, doubles({0, 1, 2, 3, 3})}) == Doubles{0, 0, 2, 0, -12});
  CHECK(second("pow", {0, -1}, {x, Tensor::scalar_int(1)}) == Doubles{0, 0});
  CHECK(second("pow", {0, 2}, {number(0), x}) == Doubles{0, 0});
  CHECK(second("hypot", {0, 0}, {x, doubles({0, 2})}) == Doubles{0, 0.5});
  CHECK(second("atan2", {0}, {x, number(0)}) == Doubles{0});
  CHECK(second("xlogy", {0, 2}, {doubles({0, 4}), x}) == Doubles{0, -1});
  CHECK(second("divide_no_nan", {0, 1}, {number(3), x}) == Doubles{0, 6});
  CHECK(second("elu", {0, 1000}) == Doubles{1, 0});
  CHECK(second("smooth_l1_loss", {0, 1}, {x, number(0)}, {float_attr("beta", 0)}) == Doubles{0, 0});
  CHECK(second("binary_cross_entropy", {std::nan(""), 0.5}, {x, number(1), doubles({0, 1})},
               {string_attr("reduction", "sum")}) == Doubles{0, 4});
  for (const char* op : {"abs", "relu", "softsign"}) CHECK(second(op, {0}) == Doubles{0});
  for (const char* op : {"std", "vector_norm"}) CHECK(second(op, {0, 0}) == Doubles{0, 0});
  CHECK(second("vector_norm", {0, 0}, {x}, {float_attr("ord", 1.5)}) == Doubles{0, 0});
  CHECK(second("logsumexp", {-infinity, 1}) == Doubles{0, 0});
  for (const char* op : {"gelu", "silu", "mish", "softplus", "log_sigmoid", "sigmoid", "tanh", "erf", "atan",
                         "asinh", "softsign", "selu", "hard_swish"}) {
    CAPTURE(op);
    CHECK(second(op, {-infinity, infinity, -1e300, 1e300}) == Doubles{0, 0, 0, 0});
  }
  CHECK(second("gelu", {-infinity, infinity}, {x}, {string_attr("approximate", "tanh")}) == Doubles{0, 0});
}

TEST_CASE("each order is the gradient of the last, down to zeros") {
  const auto quartic = [](const Ops& ops, const Tensor& x) { return ops("multiply", {ops("cube", {x}), x}); };
  const std::vector<Floats> expected = {{16, 0}, {32, 0}, {48, 0}, {48, 0}, {24, 24}, {0, 0}, {0, 0}};
  for (int order = 0; order < std::ssize(expected); ++order)
    CHECK(values(derivative(order, floats({2, 0}), quartic)) == expected[order]);
  const auto linear = [](const Ops& ops, const Tensor& x) { return ops("mean", {x.slice(0, 0, 1)}); };
  CHECK(values(derivative(2, floats({2, 3}), linear)) == Floats{0, 0});
}

TEST_CASE("a second derivative has its value's type") {
  NEEDS_DTYPE(TOPS_BFLOAT16);
  const Tensor data = run("cast", {floats({1, 2, 3})}, {dtype_attr("dtype", TOPS_BFLOAT16)});
  const Tensor found = derivative(2, data, [](const Ops& ops, const Tensor& x) {
    Tensor total = ops("sum", {ops("cube", {x})}, {dtype_attr("dtype", TOPS_FLOAT32)});
    for (int64_t end = 1; end <= 3; ++end)
      total = ops("add",
                  {total, ops("sum", {ops("multiply", {ops("square", {x.slice(0, 0, end)}), floats({1})})})});
    return total;
  });
  CHECK(found.dtype() == TOPS_BFLOAT16);
  CHECK(values(run("cast", {found}, {dtype_attr("dtype", TOPS_FLOAT32)})) == Floats{6 + 6, 12 + 4, 18 + 2});
}

TEST_CASE("every op has a second derivative of mixed types, and of no elements") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  NEEDS_DTYPE(TOPS_FLOAT16);
  std::vector<const tops_op*> all = elementwise_ops();
  for (const char* op : {"sum", "mean", "prod", "var", "std", "vector_norm", "logsumexp", "entropy"})
    all.push_back(find_op(op));
  for (const tops_op* op : all) {
    const tops_op_info& info = *tops_op_describe(op);
    if (!is_differentiable(op) || std::string_view(info.name) == "softshrink") continue;
    CAPTURE(info.name);
    const Command command(info.name, attribute_sets(op)[0]);
    const Tensors data = operands_for(op, Form::Plain, {0.3, 0.7, false});
    // The last float is float16, and any others are float32. Or all those numbers are widened first.
    const auto plan_for = [&](bool is_wide) {
      const Graph graph;
      const Ops ops = graph.ops();
      const auto cast = [&](const Tensor& x, tops_dtype dtype) {
        return ops("cast", {x}, {dtype_attr("dtype", dtype)});
      };
      Tensors operands;
      Tensors by;
      for (const Tensor& x : data) {
        Tensor symbol = named(graph, graph.input(x), {"rows"});
        if (is_variable(x)) {
          symbol = cast(symbol, &x == &data.back() ? TOPS_FLOAT16 : TOPS_FLOAT32);
          symbol = by.emplace_back(is_wide ? cast(symbol, TOPS_FLOAT64) : symbol);
        }
        operands.push_back(symbol);
      }
      const Tensors first = graph.grad(ops("square", ops.all(command, operands)), by);
      const Tensors found = graph.grad(dot(ops, first, by), by);
      for (size_t i = 0; i < by.size(); ++i) {
        CHECK(found[i].dtype() == by[i].dtype());
        graph.output({cast(found[i], TOPS_FLOAT64)});
      }
      return graph.compile();
    };
    const Plan narrow = plan_for(false);
    const Tensors found = narrow.run(data);
    const Tensors expected = plan_for(true).run(data);
    for (size_t i = 0; i < found.size(); ++i) {
      for (int64_t j = 0; j < found[i].count(); ++j) {
        const double x = found[i].data<double>()[j];
        const double y = expected[i].data<double>()[j];
        CAPTURE(i, x, y);
        CHECK((std::isnan(y) ? std::isnan(x) : std::abs(x - y) <= 0.01 * (1 + std::abs(y))));
      }
    }
    Tensors empty;
    for (const Tensor& x : data) empty.push_back(x.slice(0, 0, 0));
    for (const Tensor& gradient : narrow.run(empty)) CHECK(gradient.shape() == Shape{0, 3});
  }
}

TEST_CASE("a gradient of a gradient is refused elsewhere, by the op's name") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor x = graph.input(counting({2, 2}));
  for (const char* op : {"softmax", "layer_norm", "tril", "softshrink"}) {
    const Tensor first = graph.grad(ops("square", {ops(op, {x})}), {x})[0];
    CHECK_REFUSED(graph.grad(first, {x}), UNSUPPORTED, op, "backward: it has no derivative", "elementwise");
  }
  const Tensor weight = floats({2, 3});
  const Tensor first = graph.grad(ops("square", {ops("multiply", {x, weight})}), {x})[0];
  ops.into(weight, "copy", {number(0)});
  CHECK_REFUSED(graph.grad(first, {x}), OVERLAP, "multiply backward", "input 'y'", "has overwritten");
}

TEST_CASE("a gradient penalty can be trained on, step after step") {
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor data = floats({4});
  const Tensor w = graph.bind(data);
  const Tensor x = graph.bind(floats({1}));
  for (int step = 0; step < 2; ++step) {
    const Tensor penalty = ops("square", {graph.grad(ops("multiply", {w, x}), {x})[0]});
    ops.into(w, "sgd", {w, graph.grad(penalty, {w})[0], number(0.25)});
  }
  graph.compile().run();
  CHECK(values(data) == Floats{1});
}

}  // namespace tops::test

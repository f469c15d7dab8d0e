#include "ops/einsum/order.h"

#include <cmath>
#include <tuple>

namespace tops::ops::einsum {
namespace {

// Trying every order of n operands takes 3^n steps.
constexpr int kMaxSearched = 8;
// These two are in multiply-adds, which GEMM kernels do many at a time.
constexpr double kSearchStepCost = 256;
constexpr double kElementCost = 16;

bool has_too_many_axes(Labels labels) { return std::popcount(labels) > kMaxRank; }

double cost_of(const Equation& equation, Labels left, Labels right, Labels result) {
  return has_too_many_axes(result) ? HUGE_VAL
                                   : equation.size(left | right) + kElementCost * equation.size(result);
}

// Each step takes the pair that frees the most memory, of those that share a label if any do. Returns the
// cost.
double order_greedily(const Equation& equation, std::span<const Labels> operands, Labels output,
                      Order& order) {
  struct Pending {
    int node;
    Labels labels;
    double size;
  };
  const int leaves = static_cast<int>(operands.size());
  std::array<Pending, kMaxOperands> pending;
  for (int n = 0; n < leaves; ++n) pending[n] = {n, operands[n], equation.size(operands[n])};
  double cost = 0;
  for (int count = leaves; count > 1; --count) {
    // A label that two share outlives their product only if a third has it.
    Labels once = output;
    Labels twice = 0;
    Labels thrice = 0;
    for (const Pending& x : std::span(pending).first(count)) {
      thrice |= twice & x.labels;
      twice |= once & x.labels;
      once |= x.labels;
    }
    std::tuple<bool, bool, double> least = {true, true, HUGE_VAL};
    Step best = {0, 1, once};
    for (int i = 0; i < count; ++i) {
      for (int j = i + 1; j < count; ++j) {
        const Labels shared = pending[i].labels & pending[j].labels;
        const Labels result = (pending[i].labels ^ pending[j].labels) | (shared & thrice);
        const std::tuple score = {has_too_many_axes(result), shared == 0,
                                  equation.size(result) - pending[i].size - pending[j].size};
        if (score < least) std::tie(least, best) = std::pair(score, Step{i, j, result});
      }
    }
    cost += cost_of(equation, pending[best.left].labels, pending[best.right].labels, best.result);
    order[leaves - count] = {pending[best.left].node, pending[best.right].node, best.result};
    pending[best.left] = {2 * leaves - count, best.result, equation.size(best.result)};
    std::shift_left(pending.begin() + best.right, pending.begin() + count, 1);
  }
  return cost;
}

// The cheapest way to multiply each set of operands follows from those of its subsets.
class Search {
 public:
  Search(const Equation& equation, std::span<const Labels> operands, Labels output)
      : leaves_(static_cast<int>(operands.size())), all_((1U << leaves_) - 1) {
    std::array<Labels, kSets> held;
    held[0] = 0;
    for (unsigned set = 1; set <= all_; ++set)
      held[set] = held[set & (set - 1)] | operands[std::countr_zero(set)];
    for (unsigned set = 1; set <= all_; ++set) {
      Product& best = products_[set];
      best = {held[set] & (held[all_ ^ set] | output), std::has_single_bit(set) ? 0 : HUGE_VAL, 0};
      // The first operand stays on the left, so each split comes once.
      const unsigned rest = set & (set - 1);
      for (unsigned part = rest; part != 0; part = (part - 1) & rest) {
        const Product& left = products_[set ^ part];
        const Product& right = products_[part];
        if (left.cost + right.cost >= best.cost) continue;
        const double cost =
            left.cost + right.cost + cost_of(equation, left.labels, right.labels, best.labels);
        if (cost < best.cost) best = {best.labels, cost, part};
      }
    }
  }

  // Returns the cost, and writes the order if that is finite.
  double write(Order& order) const {
    int steps = 0;
    if (std::isfinite(products_[all_].cost)) add_steps(all_, order, steps);
    return products_[all_].cost;
  }

 private:
  static constexpr int kSets = 1 << kMaxSearched;

  struct Product {
    Labels labels;
    double cost;
    unsigned right;  // the operands of its second factor
  };

  // Returns the set's node.
  int add_steps(unsigned set, Order& order, int& steps) const {
    if (std::has_single_bit(set)) return std::countr_zero(set);
    const Product& product = products_[set];
    const int left = add_steps(set ^ product.right, order, steps);
    const int right = add_steps(product.right, order, steps);
    order[steps] = {left, right, product.labels};
    return leaves_ + steps++;
  }

  int leaves_;
  unsigned all_;
  std::array<Product, kSets> products_;
};

}  // namespace

Order choose_order(const Equation& equation, std::span<const Labels> operands, Labels output) {
  Order order;
  order[0] = {0, 1, output};
  if (operands.size() == 2) return order;
  double cost = order_greedily(equation, operands, output, order);
  if (operands.size() <= kMaxSearched && cost > kSearchStepCost * std::pow(3, operands.size()))
    cost = Search(equation, operands, output).write(order);
  if (!std::isfinite(cost)) {
    fail(TOPS_ERROR_SHAPE, "no order was found in which every intermediate result has at most ", kMaxRank,
         " axes: split the equation, or merge axes");
  }
  return order;
}

}  // namespace tops::ops::einsum

#include "graph/ir/sizes.h"

#include <atomic>
#include <cmath>

#include "base/names.h"

namespace tops::graph {
namespace {

// A token is kFirstToken - (index << 32) - salt.
constexpr int64_t kFirstToken = -(int64_t{1} << 60);
constexpr size_t kMaxExpressions = size_t{1} << 27;

uint32_t next_salt() {
  static constinit std::atomic<uint32_t> graphs = 0;
  return ++graphs * 0x9e3779b1U;
}

// The first of a view's arguments that may be a size.
int first_size(const ViewStep& step) {
  using enum ViewStep::Kind;
  if (step.kind == Slice) return 1;
  return step.kind == Reshape || step.kind == Broadcast ? 0 : step.arguments.rank();
}

std::span<const int64_t> integers_of(const tops_attr& attr) {
  return {attr.list, attr.type == TOPS_ATTR_INTS ? static_cast<size_t>(attr.count) : 0};
}

}  // namespace

Sizes::Sizes() : salt_(next_salt()) {}

void Sizes::name_axis(std::string_view name, Extent extent, size_t position) {
  if (!is_identifier(name)) {
    fail(TOPS_ERROR_ARGUMENT, quoted(name),
         " is no name for an axis: use letters, digits and '_', and start with no digit");
  }
  NamedAxis& axis = axes_.emplace_back(NamedAxis{std::string(name), extent, position, axes_.size()});
  try {
    axis.first = first_axes_.try_emplace(axis.name, axis.first).first->second;
  } catch (...) {
    axes_.pop_back();
    throw;
  }
}

void Sizes::drop_last_axis() {
  if (axes_.back().first == axes_.size() - 1) first_axes_.erase(axes_.back().name);
  axes_.pop_back();
}

std::string Sizes::context(const Values& values, size_t count) const {
  constexpr int kMaxListed = 8;
  std::string text;
  int listed = 0;
  for (size_t i = 0; i < count && listed < kMaxListed; ++i) {
    if (axes_[i].first != i) continue;
    text +=
        concat(listed++ == 0 ? "where " : " and ", quoted(axes_[i].name), " is ", axes_[i].extent.in(values));
  }
  return text;
}

int64_t Sizes::token_at(int64_t index) const { return kFirstToken - (index << 32) - salt_; }

int64_t Sizes::add(Expression expression) {
  if (expressions_.size() == kMaxExpressions) fail(TOPS_ERROR_MEMORY, "the graph has too many sizes");
  expressions_.push_back(std::move(expression));
  return token_at(std::ssize(expressions_) - 1);
}

int64_t Sizes::token_for(Extent extent) { return add(Expression(extent)); }

int64_t Sizes::token_for(std::string_view expression) {
  const auto extent_named = [this](std::string_view name) {
    if (const auto found = first_axes_.find(std::string(name)); found != first_axes_.end())
      return axes_[found->second].extent;
    Names known;
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (axes_[i].first == i) known.emplace_back(axes_[i].name);
    }
    fail(TOPS_ERROR_NOT_FOUND, unknown_name("axis", name, known));
  };
  Expression parsed(expression, extent_named);
  std::string text(expression);
  if (const auto found = tokens_.find(text); found != tokens_.end()) return found->second;
  return tokens_.emplace(std::move(text), add(std::move(parsed))).first->second;
}

const Expression* Sizes::find(int64_t number) const {
  if (number > kFirstToken) return nullptr;
  const auto code = static_cast<uint64_t>(kFirstToken - number);
  const bool is_ours = static_cast<uint32_t>(code) == salt_ && (code >> 32) < expressions_.size();
  return is_ours ? &expressions_[code >> 32] : nullptr;
}

void Sizes::refuse_token(double number) const {
  const double index = std::round((static_cast<double>(token_at(0)) - number) * 0x1p-32);
  if (index >= 0 && index < static_cast<double>(expressions_.size()) &&
      static_cast<double>(token_at(static_cast<int64_t>(index))) == number)
    fail(TOPS_ERROR_ARGUMENT, "a size's token has been made a float; give it as an integer operand");
}

bool Sizes::has_tokens(const ViewStep& step) const {
  return std::any_of(step.arguments.begin() + first_size(step), step.arguments.end(),
                     [this](int64_t number) { return is_token(number); });
}

bool Sizes::has_tokens(const tops_command& command) const {
  const auto holds = [this](const tops_attr* attr) {
    return (attr->type == TOPS_ATTR_INT && is_token(attr->integer)) ||
           std::ranges::any_of(integers_of(*attr), [this](int64_t item) { return is_token(item); });
  };
  return !expressions_.empty() &&
         std::ranges::any_of(std::span(command.attrs->values(), command.op->attrs.size()), holds);
}

int64_t Sizes::resolve(const Values& values, int64_t number) const {
  const Expression* expression = find(number);
  return expression != nullptr ? expression->in(values) : number;
}

ViewStep Sizes::resolve(const Values& values, ViewStep step) const {
  for (int i = first_size(step); i < step.arguments.rank(); ++i)
    step.arguments[i] = resolve(values, step.arguments[i]);
  return step;
}

std::shared_ptr<Attributes> Sizes::resolve(const Values& values, const tops_op& op,
                                           const Attributes& given) const {
  auto resolved = std::make_shared<Attributes>(op.attrs);
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    tops_attr attr = *given.values()[i];
    if (attr.type == TOPS_ATTR_NONE) continue;
    if (attr.type == TOPS_ATTR_INT) attr.integer = resolve(values, attr.integer);
    std::vector<int64_t> list(integers_of(attr).begin(), integers_of(attr).end());
    for (int64_t& item : list) item = resolve(values, item);
    attr.list = list.data();
    resolved->set(i, attr);
  }
  return resolved;
}

}  // namespace tops::graph

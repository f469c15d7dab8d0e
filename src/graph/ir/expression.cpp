#include "graph/ir/expression.h"

#include <charconv>

#include "base/names.h"

namespace tops::graph {
namespace {

constexpr size_t kMaxLength = 1000;
constexpr int kMaxNesting = 32;
// At each level of nesting, a first argument, a sum and a product may wait for their other operand.
constexpr int kMaxPending = 3 * kMaxNesting + 3;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text.front()) && std::ranges::all_of(text, is_word);
}

class Expression::Parser {
  using Kind = Term::Kind;

 public:
  Parser(std::string_view text, FunctionRef<Extent(std::string_view)> extent_named, std::vector<Term>& terms)
      : text_(text), rest_(text), extent_named_(extent_named), terms_(terms) {}

  void parse() {
    sum();
    if (!rest_.empty()) refuse("an operator");
  }

 private:
  void sum() {
    for (product(); rest_.starts_with('+') || rest_.starts_with('-');) {
      const Kind kind = take(1) == "+" ? Kind::Add : Kind::Subtract;
      product();
      terms_.push_back({kind});
    }
  }

  void product() {
    for (factor(); rest_.find_first_of("*/%") == 0;) {
      const char sign = take(1).front();
      factor();
      terms_.push_back({sign == '*' ? Kind::Multiply : sign == '/' ? Kind::Divide : Kind::Remainder});
    }
  }

  void factor() {
    if (++depth_ > kMaxNesting)
      fail(TOPS_ERROR_ARGUMENT, "the size ", quoted(text_), " is nested more than ", kMaxNesting, " deep");
    take(0);
    const std::string_view word = take(std::ranges::find_if_not(rest_, is_word) - rest_.begin());
    if (word.empty() && rest_.starts_with('-')) {
      take(1);
      terms_.push_back({Kind::Number, 0});
      factor();
      terms_.push_back({Kind::Subtract});
    } else if (word.empty()) {
      expect('(', "a name, a number or '('");
      sum();
      expect(')', "')'");
    } else if ((word == "min" || word == "max") && rest_.starts_with('(')) {
      take(1);
      sum();
      expect(',', "','");
      sum();
      expect(')', "')'");
      terms_.push_back({word == "min" ? Kind::Min : Kind::Max});
    } else {
      terms_.push_back(is_identifier(word) ? Term{Kind::Extent, 0, extent_named_(word)} : number(word));
    }
    --depth_;
  }

  Term number(std::string_view word) const {
    Term term = {Kind::Number};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), term.number);
    if (error != std::errc() || end != word.data() + word.size())
      fail(TOPS_ERROR_ARGUMENT, "in the size ", quoted(text_), ", ", quoted(word), " is no 64-bit integer");
    return term;
  }

  // Skips the spaces that follow, too.
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', count), rest_.size()));
    return taken;
  }

  void expect(char sign, const char* expected) {
    if (!rest_.starts_with(sign)) refuse(expected);
    take(1);
  }

  [[noreturn]] void refuse(const char* expected) const {
    fail(TOPS_ERROR_ARGUMENT, "the size ", quoted(text_), " needs ", expected, " at ",
         rest_.empty() ? "its end" : quoted(rest_));
  }

  std::string_view text_;
  std::string_view rest_;
  FunctionRef<Extent(std::string_view)> extent_named_;
  std::vector<Term>& terms_;
  int depth_ = 0;
};

Expression::Expression(std::string_view text, FunctionRef<Extent(std::string_view)> extent_named) {
  if (text.size() > kMaxLength)
    fail(TOPS_ERROR_ARGUMENT, "a size has ", text.size(), " characters, but may have ", kMaxLength);
  text_ = text;
  Parser(text, extent_named, terms_).parse();
}

int64_t Expression::apply(Term::Kind kind, int64_t a, int64_t b) const {
  using enum Term::Kind;
  if (kind == Min) return std::min(a, b);
  if (kind == Max) return std::max(a, b);
  const bool divides = kind == Divide || kind == Remainder;
  if (divides && b == 0) fail(TOPS_ERROR_SHAPE, "the size ", quoted(text_), " divides by zero");
  int64_t result = 0;
  const bool overflows = kind == Add        ? __builtin_add_overflow(a, b, &result)
                         : kind == Subtract ? __builtin_sub_overflow(a, b, &result)
                         : kind == Multiply ? __builtin_mul_overflow(a, b, &result)
                                            : a == INT64_MIN && b == -1;
  if (overflows) fail(TOPS_ERROR_SHAPE, "the size ", quoted(text_), " overflows 64 bits");
  if (!divides) return result;
  const bool is_rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return kind == Divide ? a / b - (is_rounded_up ? 1 : 0) : a % b + (is_rounded_up ? b : 0);
}

int64_t Expression::in(const Values& values) const {
  std::array<int64_t, kMaxPending> stack;
  int64_t* top = stack.data();
  for (const Term& term : terms_) {
    if (term.kind == Term::Kind::Number || term.kind == Term::Kind::Extent) {
      *top++ = term.kind == Term::Kind::Number ? term.number : term.extent.in(values);
    } else {
      --top;
      top[-1] = apply(term.kind, top[-1], *top);  // NOLINT(clang-analyzer-*)
    }
  }
  return stack[0];  // NOLINT(clang-analyzer-*)
}

}  // namespace tops::graph

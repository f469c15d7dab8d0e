#include "ops/einsum/equation.h"

#include "base/names.h"

namespace tops::ops::einsum {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";

constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

void check_characters(std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (is_letter(c) || c == ' ' || c == ',') continue;
    const std::string_view rest = text.substr(at);
    if (rest.starts_with(kEllipsis) || rest.starts_with(kArrow)) {
      at += (c == '.' ? kEllipsis : kArrow).size() - 1;
      continue;
    }
    const bool is_printable = c > ' ' && c <= '~';
    fail(TOPS_ERROR_ARGUMENT, "the equation has ", is_printable ? quoted(rest.substr(0, 1)) : "a character",
         " at position ", at,
         c == '.'               ? " that is not part of '...'"
         : c == '-' || c == '>' ? " that is not part of '->'"
                                : " that is no label: those are a to z and A to Z");
  }
}

// The subscripts of one tensor, as they are written.
struct Term {
  explicit Term(std::string_view its_text) : text(its_text) {
    const auto dots = std::ranges::count(text, '.');
    if (dots > std::ssize(kEllipsis))
      fail(TOPS_ERROR_ARGUMENT, "the subscripts ", quoted(text), " have more than one '...'");
    has_ellipsis = dots != 0;
    letters = std::ranges::count_if(text, is_letter);
  }

  std::string_view text;
  bool has_ellipsis;
  int64_t letters;
};

}  // namespace

// A symbol is a letter's code, or for an axis of the ellipsis its place from the last, which is below any
// letter's code. Labels are numbered as their symbols are met.
class Equation::Parser {
 public:
  Parser(Call call, Equation& equation) : call_(call), equation_(equation) { labels_.fill(kUnseen); }

  void parse(std::string_view text) {
    check_characters(text);
    const size_t arrow = text.find(kArrow);
    read_inputs(text.substr(0, arrow));
    if (arrow == std::string_view::npos) return imply_output();
    const std::string_view result = text.substr(arrow + kArrow.size());
    if (result.find('-') != std::string_view::npos)
      fail(TOPS_ERROR_ARGUMENT, "the equation has more than one '->'");
    if (result.find(',') != std::string_view::npos)
      fail(TOPS_ERROR_ARGUMENT, "the equation has a ',' after its '->', but there is only one result");
    for_each_symbol(Term(result), ellipsis_rank_, [&](int symbol) { add_to_output(symbol); });
  }

 private:
  static constexpr uint8_t kUnseen = 0xff;

  static std::string name_of(int symbol) {
    return symbol < kMaxRank ? concat("axis ", -1 - symbol, " of '...'")
                             : concat("label '", std::string(1, static_cast<char>(symbol)), "'");
  }

  template <class Visit> static void for_each_symbol(const Term& term, int ellipsis_rank, Visit visit) {
    for (const char c : term.text) {
      if (is_letter(c)) visit(c);
      while (c == '.' && ellipsis_rank > 0) visit(--ellipsis_rank);
    }
  }

  void read_inputs(std::string_view text) {
    const int count = call_->input_count;
    if (count > kMaxOperands)
      fail(TOPS_ERROR_SLOTS, "it takes at most ", kMaxOperands, " operands, but was given ", count);
    if (const auto terms = std::ranges::count(text, ',') + 1; terms != count) {
      fail(TOPS_ERROR_ARGUMENT, "the equation has subscripts for ", terms,
           terms == 1 ? " operand" : " operands", ", but the call has ", count);
    }
    for (int n = 0; n < count; ++n) {
      const size_t length = std::min(text.find(','), text.size());
      read_input(n, Term(text.substr(0, length)));
      text.remove_prefix(std::min(length + 1, text.size()));
    }
  }

  void read_input(int n, const Term& term) {
    const tops_operand& x = *call_.input(n);
    if (term.has_ellipsis ? term.letters > x.rank : term.letters != x.rank) {
      fail(TOPS_ERROR_SHAPE, "operands[", n, "] has shape ", shape_of(x), ", but its subscripts ",
           quoted(term.text), " name ", term.letters, term.letters == 1 ? " axis" : " axes");
    }
    const auto spare = static_cast<int>(x.rank - term.letters);
    ellipsis_rank_ = std::max(ellipsis_rank_, spare);
    for_each_symbol(term, spare, [&](int symbol) { add_axis(n, symbol); });
  }

  void add_axis(int n, int symbol) {
    const tops_operand& x = *call_.input(n);
    Subscripts& subscripts = equation_.inputs_[n];
    const int64_t extent = x.shape[subscripts.rank()];
    labels_[symbol] == kUnseen ? add_label(symbol) : void(repeated_ |= only(labels_[symbol]));
    const int label = labels_[symbol];
    for (int axis = 0; axis < subscripts.rank(); ++axis) {
      if (subscripts[axis] != label || x.shape[axis] == extent) continue;
      fail(TOPS_ERROR_SHAPE, "operands[", n, "] has shape ", shape_of(x), ", but the axes of its repeated ",
           name_of(symbol), " must have equal extents");
    }
    int64_t& known = equation_.extents_[label];
    if (known == 1) {
      known = extent;
      owners_[label] = static_cast<uint8_t>(n);
    } else if (extent != 1 && extent != known) {
      fail(TOPS_ERROR_SHAPE, name_of(symbol), " has the extent ", known, " in operands[", int{owners_[label]},
           "] (shape ", shape_of(*call_.input(owners_[label])), ") but ", extent, " in operands[", n,
           "] (shape ", shape_of(x), ")");
    }
    equation_.has_no_terms_ |= extent == 0;
    subscripts.push_back(label);
  }

  void add_label(int symbol) {
    if (label_count_ == kMaxLabels)
      fail(TOPS_ERROR_SHAPE, "the equation has over ", kMaxLabels, " labels, counting each axis of '...'");
    equation_.extents_[label_count_] = 1;
    labels_[symbol] = label_count_++;
  }

  void add_to_output(int symbol) {
    Subscripts& output = equation_.output_;
    if (labels_[symbol] == kUnseen)
      fail(TOPS_ERROR_ARGUMENT, "the result's ", name_of(symbol), " is in no operand");
    if ((output.all() & only(labels_[symbol])) != 0)
      fail(TOPS_ERROR_ARGUMENT, "the result has ", name_of(symbol), " twice");
    if (output.rank() == kMaxRank) fail(TOPS_ERROR_SHAPE, "the result would have over ", kMaxRank, " axes");
    output.push_back(labels_[symbol]);
  }

  void imply_output() {
    for (int symbol = ellipsis_rank_ - 1; symbol >= 0; --symbol) add_to_output(symbol);
    for (int symbol = 'A'; symbol <= 'z'; ++symbol) {
      if (labels_[symbol] != kUnseen && (repeated_ & only(labels_[symbol])) == 0) add_to_output(symbol);
    }
  }

  Call call_;
  Equation& equation_;
  std::array<uint8_t, 'z' + 1> labels_;     // of each symbol
  std::array<uint8_t, kMaxLabels> owners_;  // the operand that each label has its extent from
  uint8_t label_count_ = 0;
  int ellipsis_rank_ = 0;
  Labels repeated_ = 0;
};

Dims list_labels(Labels labels) {
  Dims list;
  for (; labels != 0; labels &= labels - 1) list.push_back(std::countr_zero(labels));
  return list;
}

Equation::Equation(Call call) { Parser(call, *this).parse(call.attr("equation").string); }

Dims Equation::output_shape() const {
  Dims shape;
  for (int axis = 0; axis < output_.rank(); ++axis) shape.push_back(extents_[output_[axis]]);
  return shape;
}

}  // namespace tops::ops::einsum

#include "backends/gpu/fusion/program.h"

#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/elementwise/elementwise.h"

namespace tops::gpu {
namespace {

// Value n of the chain is the element `vn`. A link converts its operands and rounds its result by the
// functions through which its own kernel would load and store them.
class Writer {
 public:
  Writer(ChainProgram& program, const ChainCall& asked) : program_(program), asked_(asked) {}

  void add_input(int number) {
    define(number, element_with(asked_.value(number).dtype, concat("x[", number, "].value")));
  }

  void add_scalar(int number) { define(number, constant(asked_.value(number))); }

  void add_link(int at) {
    const Chain::Link& link = asked_.chain.links[at];
    const int number = asked_.first_link + at;
    if (link.kind == Chain::Kind::Cast) return define(number, cast(link));
    const auto& op = *static_cast<const Elementwise*>(link.command.data);
    asked_.with_formula(at, op.spec, [&](const FormulaCall& formula, int slot) {
      const std::string result = op.expression(
          formula, slot, instance("LaneOf", type_name(lane_type(formula.type))),
          [&](const tops_operand& x) { return lane(x, formula.type); },
          [](int /*index*/, int32_t option) { return concat(option); });
      define(number, rounded(link.dtype, result, false));
    });
  }

 private:
  static std::string element_with(tops_dtype dtype, const std::string& bits) {
    return concat("element_with<", type_name(dtype), ">(", bits, ")");
  }

  static std::string rounded(tops_dtype dtype, const std::string& lane, bool saturate) {
    return concat("element_of<", type_name(dtype), ">(", lane, saturate ? ", true)" : ", false)");
  }

  void define(int number, const std::string& element) {
    program_.source += concat("const auto v", number, " = ", element, ";\n");
  }

  std::string constant(const tops_operand& x) {
    if (constant_count_ == kMaxChainConstants) fail(TOPS_ERROR_UNSUPPORTED, "it has too many constants");
    program_.constants.at[constant_count_] = format_of(x).bits;
    return element_with(x.dtype, concat("c.at[", constant_count_++, "]"));
  }

  std::string lane(const tops_operand& x, tops_dtype working_type) {
    const int number = asked_.number_of(&x);
    return concat("lane_from<", type_name(lane_type(working_type)), ">(",
                  number == ChainCall::kConstant ? constant(x) : concat("v", number), ")");
  }

  std::string cast(const Chain::Link& link) {
    const tops_operand& x = asked_.value(link.inputs[0]);
    const bool saturate = asked_.saturates(link);
    if (is_pure_move(link.dtype, x.dtype, saturate)) return concat("v", link.inputs[0]);
    return rounded(link.dtype, lane(x, x.dtype), saturate);
  }

  ChainProgram& program_;
  const ChainCall& asked_;
  int constant_count_ = 0;
};

}  // namespace

ChainProgram::ChainProgram(Call call, const ChainCall& asked)
    : source(
          "struct Program { template <class V> static TOPS_INLINE auto run(TOPS_THREAD const V* x, "
          "TOPS_CONSTANT const ChainConstants& c) {\n") {
  Writer writer(*this, asked);
  for (int number = 0; number < call->input_count; ++number) {
    writer.add_input(number);
    if (dtype_size(call.input(number)->dtype) > dtype_size(word)) word = TOPS_UINT64;
  }
  for (int number = call->input_count; number < asked.first_link; ++number) writer.add_scalar(number);
  const auto links = static_cast<int>(asked.chain.links.size());
  for (int at = 0; at < links; ++at) writer.add_link(at);
  source += concat("return v", asked.first_link + links - 1, "; } };\n");
}

}  // namespace tops::gpu

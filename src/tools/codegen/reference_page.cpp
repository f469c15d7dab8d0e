// The op reference: an index, a table for each family of simple ops, and a page for each other family.
#include <algorithm>
#include <cctype>
#include <sstream>

#include "tools/codegen/generate.h"

namespace tops::tools {
namespace {

constexpr size_t kWidth = 110;

constexpr const char* kOrigin =
    "<!-- Made from the registry: change an op's entry in src/ops or src/formula, then run "
    "`cmake --build build --target docs`. -->\n\n";

constexpr const char* kIntroduction =
    "Every built-in op is listed here, by family. [Notation](#notation) explains how to read an entry.\n\n";

constexpr const char* kNotation = R"(
## Notation

`tensorops ops NAME` prints an op's entry, with the backends that can run it on your machine. To call an op from C, use
`tops_NAME` and `tops_NAME_backward` in `<tensorops/ops.h>`, or `tops_s_NAME` in [a scope](scopes.md). In Python, use
`NAME` and `NAME.backward` in `tensorops.ops`.

### Signatures

A signature reads `op(inputs; attributes) -> outputs`, as in `sum(x; axes?, keepdims=false, dtype?) -> out`.

| Term | Meaning |
|---|---|
| Input, output | A tensor that the op reads or writes |
| Attribute | A setting that is not a tensor, such as an axis or a flag. Attributes follow the semicolon |
| `name?` | It may be omitted. "Omitted: ..." in its description says what happens then |
| `name=value` | An attribute with a default |
| `name...` | Any number of inputs |
| `[batch, channels, ...]` | A shape, with a name for the size of each axis. `...` stands for further axes |
| Extent | The size of one axis |
| Slice | The elements along some axes, with the indices of the other axes fixed: a row of a matrix, for example |
| Scalar | A plain number given as an input. It is not the same as a tensor with no axes |

### The contract

These lines follow an op's description, where they apply.

| Line | Meaning |
|---|---|
| Inputs given | The combinations of inputs that the op accepts |
| Complex numbers | The op takes `complex64` and `complex128`. An op that does not say so refuses them |
| In place | Which results may overwrite an operand. "out may be x" means that one tensor can be passed as both |
| Gradient of x | What the backward pass must be given to compute the gradient of x. For "the shape of x", only the shape and type are read. An optional input or output is needed only if the forward call had it |
| Accuracy | The error bounds of the forward and backward passes |

### Error bounds

A bound holds for each element of a result. It is given in units in the last place (ULP): one ULP is the gap between
two neighbouring numbers of the result's type. A bound of 0 means exact, and 0.5 means correctly rounded.

That gap grows with the size of a number, so a bound is measured *at* some magnitude. This is the magnitude of the
exact result, unless the op names another. For example, a sum's bound is measured at the sum of the magnitudes of its
terms: for `1000 - 999.9` it counts ULPs of 1999.9, not of 0.1. "The error of `sum` on top" means that the bound of
`sum` is added to the op's own. [Numerics](numerics.md) has the rules that all ops share.

### Ops in tables

)";

// Formulas such as |x - y| <= a * b would otherwise be read as markup. An underscore within a word is not.
std::string escape(std::string_view text) {
  std::string result;
  bool in_code = false;
  for (const char c : text) {
    in_code = in_code != (c == '`');
    if (c == '|' || (!in_code && (c == '*' || c == '<' || c == '>' || c == '~'))) result += '\\';
    result += c;
  }
  return result;
}

std::string title(const Family& family) {
  std::string name = family.name;
  name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
  return name;
}

std::string code(const std::string& text) { return '`' + text + '`'; }

// The parameters of which there is more to say than the signature does, in its order.
std::vector<Parameter> documented_parameters(const OpDescription& op) {
  std::vector<Parameter> all(op.inputs.begin(), op.inputs.end());
  all.insert(all.end(), op.attrs.begin(), op.attrs.end());
  all.insert(all.end(), op.outputs.begin(), op.outputs.end());
  std::erase_if(all, [](const Parameter& parameter) { return parameter.doc.empty(); });
  return all;
}

// ---- A row for each op -----------------------------------------------------------------------------------

// Attributes crowd a row, so most of the ops must have none.
bool is_table(const Family& family) {
  const auto bare =
      std::ranges::count_if(family.ops, [](const OpDescription& op) { return op.attrs.empty(); });
  const auto fits_row = [](const OpDescription& op) { return op.short_contract.is_complete; };
  return std::ranges::all_of(family.ops, fits_row) && 2 * bare > std::ssize(family.ops);
}

std::string meaning_cell(const OpDescription& op) {
  Strings lines = {op.summary + (op.has(TOPS_OP_TAKES_COMPLEX) ? " Takes complex numbers." : "")};
  for (const Parameter& parameter : documented_parameters(op))
    lines.push_back(code(parameter.name) + " (" + parameter.kind + "): " + parameter.doc);
  std::ranges::transform(lines, lines.begin(), escape);
  return join(lines, "<br>");
}

std::string needs_cell(const OpDescription& op) {
  Strings lines;
  for (const Entry& needs : op.short_contract.gradient_needs)
    lines.push_back((op.inputs.size() > 1 ? code(needs.label) + ": " : "") + needs.text);
  return lines.empty() ? "no gradient" : join(lines, "<br>");
}

// Many ops share a note on their accuracy, so each is numbered and given once.
std::string bounds_cell(const OpDescription& op, Strings& notes) {
  const ShortContract& contract = op.short_contract;
  if (contract.accuracy_note.empty()) return contract.ulps;
  auto note = std::ranges::find(notes, contract.accuracy_note);
  if (note == notes.end()) note = notes.insert(note, contract.accuracy_note);
  return contract.ulps + " (note " + std::to_string(note - notes.begin() + 1) + ')';
}

void write_table(std::ostream& out, const Family& family) {
  out << "\n## " << title(family) << " ops\n\n"
      << "| Op | Meaning | Gradient needs | ULP forward, backward |\n|---|---|---|---|\n";
  Strings notes;
  for (const OpDescription& op : family.ops) {
    out << "| " << code(op.call) << " | " << meaning_cell(op) << " | " << needs_cell(op) << " | "
        << bounds_cell(op, notes) << " |\n";
  }
  if (!notes.empty()) out << '\n';
  for (size_t i = 0; i < notes.size(); ++i) out << i + 1 << ". " << escape(notes[i]) << '\n';
}

// ---- A section for each op -------------------------------------------------------------------------------

void write_section(std::ostream& out, const OpDescription& op) {
  out << "\n## " << op.name << "\n\n```\n"
      << wrap(op.signature, kWidth, "", "    ") << "```\n\n"
      << escape(op.summary) << "\n\n";
  if (const std::vector<Parameter> parameters = documented_parameters(op); !parameters.empty()) {
    out << "| Name | Kind | Meaning |\n|---|---|---|\n";
    for (const Parameter& parameter : parameters)
      out << "| " << code(parameter.name) << " | " << parameter.kind << " | " << escape(parameter.doc)
          << " |\n";
    out << '\n';
  }
  for (const Entry& entry : op.contract)
    out << "- " << entry.label << ": " << escape(sentence(entry.text.c_str())) << '\n';
}

std::string path_of(const Family& family) { return "ops/" + family.name + ".md"; }

Page family_page(const Family& family) {
  std::ostringstream out;
  out << "# " << title(family) << " ops\n\n"
      << kOrigin << "The [op reference](../ops.md) lists every op and explains the notation.\n";
  for (const OpDescription& op : family.ops) write_section(out, op);
  return {path_of(family), out.str()};
}

// ---- The index -------------------------------------------------------------------------------------------

void write_index_row(std::ostream& out, const Family& family) {
  const bool in_table = is_table(family);
  out << "| [" << title(family) << "](" << (in_table ? '#' + family.name + "-ops" : path_of(family)) << ") |";
  for (const OpDescription& op : family.ops) {
    if (in_table) {
      out << ' ' << code(op.name);
    } else {
      out << " [" << code(op.name) << "](" << path_of(family) << '#' << op.name << ')';
    }
  }
  out << " |\n";
}

}  // namespace

std::vector<Page> reference_pages(const std::vector<OpDescription>& ops) {
  const std::vector<Family> families = group_by_family(ops);
  std::ostringstream out;
  out << "# Op reference\n\n" << kOrigin << kIntroduction << "| Family | Ops |\n|---|---|\n";
  for (const Family& family : families) write_index_row(out, family);
  out << kNotation << kShortContractRules;
  std::vector<Page> pages;
  for (const Family& family : families) {
    if (is_table(family)) {
      write_table(out, family);
    } else {
      pages.push_back(family_page(family));
    }
  }
  pages.push_back({"ops.md", out.str()});
  return pages;
}

}  // namespace tops::tools

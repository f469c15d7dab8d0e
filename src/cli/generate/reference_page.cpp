#include <cctype>
#include <sstream>

#include "cli/generate/generate.h"

namespace tops::cli {
namespace {

constexpr size_t kWidth = 110;

constexpr const char* kIntroduction = R"(# Op reference

<!-- Made from the registry: change an op's entry in src/ops, then run `cmake --build build --target docs`. -->

A signature reads `op(inputs; attributes) -> outputs`, and `?` marks what may be omitted. `tensorops ops NAME`
prints the same facts, with the backends on your machine. In C, `<tensorops/ops.h>` has `tops_NAME` and
`tops_NAME_backward`.

Error bounds hold for each element, in units in the last place (ULP) of the result's type. They are taken at the
exact result unless another magnitude is named. A gradient needs an optional slot only if the forward call had it.

)";

// Formulas such as |x - y| <= a * b would otherwise be read as markup. An underscore within a word is not.
std::string escape(std::string_view text) {
  std::string result;
  bool in_code = false;
  for (const char c : text) {
    in_code = in_code != (c == '`');
    if (c == '|' || (!in_code && (c == '*' || c == '<' || c == '>'))) result += '\\';
    result += c;
  }
  return result;
}

std::string title(std::string name) {
  name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
  return name;
}

void write_index(std::ostream& out, const std::vector<Family>& families) {
  out << "| Family | Ops |\n|---|---|\n";
  for (const Family& family : families) {
    out << "| " << title(family.name) << " |";
    for (const Op& op : family.ops) out << " [`" << op.info->name << "`](#" << op.info->name << ')';
    out << " |\n";
  }
}

void write_row(std::ostream& out, const char* name, const std::string& kind, const std::string& text) {
  out << "| `" << name << "` | " << kind << " | " << escape(text) << " |\n";
}

void write_slots(std::ostream& out, const Slots& slots, const std::string& kind) {
  for (const tops_slot_info* slot : slots) {
    write_row(out, slot->name, is_optional(*slot) ? "optional " + kind : kind, sentence(slot->doc));
  }
}

void write_op(std::ostream& out, const Op& op) {
  out << "\n### " << op.info->name << "\n\n```\n"
      << wrap(signature(op), kWidth, "", "    ") << "```\n\n"
      << escape(sentence(op.info->doc)) << "\n\n| Name | Kind | Meaning |\n|---|---|---|\n";
  write_slots(out, op.inputs, "input");
  for (const tops_attr_info* attr : op.attrs) write_row(out, attr->name, type_name(*attr), describe(*attr));
  write_slots(out, op.outputs, "output");
  out << '\n';
  for (const Entry& entry : contract(op))
    out << "- " << entry.label << ": " << escape(sentence(entry.text.c_str())) << '\n';
}

}  // namespace

std::string reference_page(const std::vector<Op>& ops) {
  const std::vector<Family> families = group_by_family(ops);
  std::ostringstream out;
  out << kIntroduction;
  write_index(out, families);
  for (const Family& family : families) {
    // The suffix keeps a family from taking the link to an op of the same name.
    out << "\n## " << title(family.name) << " ops\n";
    for (const Op& op : family.ops) write_op(out, op);
  }
  return out.str();
}

}  // namespace tops::cli

// The op reference: an index, a table for each family of plain ops, and a page for each of the others.
#include <algorithm>
#include <cctype>
#include <sstream>

#include "tools/codegen/generate.h"

namespace tops::cli {
namespace {

constexpr size_t kWidth = 110;

constexpr const char* kOrigin =
    "<!-- Made from the registry: change an op's entry in src/ops or src/formula, then run "
    "`cmake --build build --target docs`. -->\n\n";

constexpr const char* kNotation = R"(
## Notation

A signature reads `op(inputs; attributes) -> outputs`. `?` marks what may be omitted, and `...` any number of inputs.
`tensorops ops NAME` prints one op in full, with the backends on your machine. In C, `<tensorops/ops.h>` has
`tops_NAME` and `tops_NAME_backward`; in Python, `tensorops.ops` has `NAME` and `NAME.backward`.

Error bounds hold for each element, in units in the last place (ULP) of the result's type: 0 is exact, and 0.5 is
correctly rounded. They are taken at the exact result unless another magnitude is named. A gradient needs an optional
slot only if the forward call had it.

An op in the tables below has one output, `out`, which may be any of its inputs. Its gradients need the gradient of
`out` and what is listed. Where there is one input, its gradient may be that of `out`.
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

// What there is to say of one slot or attribute, beyond the signature.
struct Part {
  std::string name;
  std::string kind;
  std::string text;
};

std::vector<Part> parts_of(const Op& op) {
  std::vector<Part> parts;
  const auto add_slots = [&](const Slots& slots, const std::string& kind) {
    for (const tops_slot_info* slot : slots)
      parts.push_back({slot->name, is_optional(*slot) ? "optional " + kind : kind, sentence(slot->doc)});
  };
  add_slots(op.inputs, "input");
  for (const tops_attr_info* attr : op.attrs)
    parts.push_back({attr->name, type_name(*attr), describe(*attr)});
  add_slots(op.outputs, "output");
  std::erase_if(parts, [](const Part& part) { return part.text.empty(); });
  return parts;
}

// ---- A row for each op -----------------------------------------------------------------------------------

// Whether what kNotation says of the tables is true of the op, and a row has a place for all the rest.
bool is_plain(const Op& op) {
  if (op.has(~uint32_t{TOPS_OP_DIFFERENTIABLE}) || op.info->input_mask_count > 0) return false;
  if (op.outputs.size() != 1 || op.outputs[0]->name != std::string_view("out")) return false;
  const auto is_usual = [&](const tops_slot_info* input) {
    return input->in_place == (is_differentiable(*input) && op.inputs.size() == 1 ? 1 : 0);
  };
  return op.outputs[0]->in_place + 1 == uint64_t{1} << op.inputs.size() &&
         std::ranges::all_of(op.inputs, is_usual);
}

// Attributes crowd a row, so most of the ops must have none.
bool is_table(const Family& family) {
  const auto bare = std::ranges::count_if(family.ops, [](const Op& op) { return op.attrs.empty(); });
  return std::ranges::all_of(family.ops, is_plain) && 2 * bare > std::ssize(family.ops);
}

std::string meaning_cell(const Op& op) {
  Strings lines = {sentence(op.info->doc)};
  for (const Part& part : parts_of(op))
    lines.push_back(code(part.name) + " (" + part.kind + "): " + part.text);
  std::ranges::transform(lines, lines.begin(), escape);
  return join(lines, "<br>");
}

std::string needs_cell(const Op& op) {
  Strings lines;
  for (const tops_slot_info* input : op.inputs) {
    if (!is_differentiable(*input)) continue;
    const Strings values = values_needed(op, *input);
    lines.push_back((op.inputs.size() > 1 ? code(input->name) + ": " : "") +
                    (values.empty() ? "nothing more" : join(values, ", ")));
  }
  return lines.empty() ? "no gradient" : join(lines, "<br>");
}

// Many ops share a note on their accuracy, so each is numbered and given once.
std::string bounds_cell(const Op& op, Strings& notes) {
  std::ostringstream cell;
  cell << op.info->forward_ulps;
  if (op.has(TOPS_OP_DIFFERENTIABLE)) cell << ", " << op.info->backward_ulps;
  if (const std::string note = sentence(op.info->accuracy); !note.empty()) {
    auto place = std::ranges::find(notes, note);
    if (place == notes.end()) place = notes.insert(place, note);
    cell << " (note " << place - notes.begin() + 1 << ')';
  }
  return cell.str();
}

void write_table(std::ostream& out, const Family& family) {
  out << "\n## " << title(family) << " ops\n\n"
      << "| Op | Meaning | Gradient needs | ULP forward, backward |\n|---|---|---|---|\n";
  Strings notes;
  for (const Op& op : family.ops) {
    const std::string whole = signature(op);
    out << "| " << code(whole.substr(0, whole.rfind(" -> "))) << " | " << meaning_cell(op) << " | "
        << needs_cell(op) << " | " << bounds_cell(op, notes) << " |\n";
  }
  if (!notes.empty()) out << '\n';
  for (size_t i = 0; i < notes.size(); ++i) out << i + 1 << ". " << escape(notes[i]) << '\n';
}

// ---- A section for each op -------------------------------------------------------------------------------

void write_section(std::ostream& out, const Op& op) {
  out << "\n## " << op.info->name << "\n\n```\n"
      << wrap(signature(op), kWidth, "", "    ") << "```\n\n"
      << escape(sentence(op.info->doc)) << "\n\n";
  if (const std::vector<Part> parts = parts_of(op); !parts.empty()) {
    out << "| Name | Kind | Meaning |\n|---|---|---|\n";
    for (const Part& part : parts)
      out << "| " << code(part.name) << " | " << part.kind << " | " << escape(part.text) << " |\n";
    out << '\n';
  }
  for (const Entry& entry : contract(op))
    out << "- " << entry.label << ": " << escape(sentence(entry.text.c_str())) << '\n';
}

std::string path_of(const Family& family) { return "ops/" + family.name + ".md"; }

Page family_page(const Family& family) {
  std::ostringstream out;
  out << "# " << title(family) << " ops\n\n"
      << kOrigin << "The [op reference](../ops.md) lists every op and explains the notation.\n";
  for (const Op& op : family.ops) write_section(out, op);
  return {path_of(family), out.str()};
}

// ---- The index -------------------------------------------------------------------------------------------

void write_index_row(std::ostream& out, const Family& family) {
  const bool in_table = is_table(family);
  out << "| [" << title(family) << "](" << (in_table ? '#' + family.name + "-ops" : path_of(family)) << ") |";
  for (const Op& op : family.ops) {
    if (in_table) {
      out << ' ' << code(op.info->name);
    } else {
      out << " [" << code(op.info->name) << "](" << path_of(family) << '#' << op.info->name << ')';
    }
  }
  out << " |\n";
}

}  // namespace

std::vector<Page> reference_pages(const std::vector<Op>& ops) {
  const std::vector<Family> families = group_by_family(ops);
  std::ostringstream out;
  out << "# Op reference\n\n" << kOrigin << "| Family | Ops |\n|---|---|\n";
  for (const Family& family : families) write_index_row(out, family);
  out << kNotation;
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

}  // namespace tops::cli

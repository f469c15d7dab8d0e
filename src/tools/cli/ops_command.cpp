#include <tensorops/tensorops.h>

#include <iostream>

#include "client/handles.h"
#include "tools/cli/commands.h"

namespace tops::cli {
namespace {

std::vector<Entry> slot_entries(const Slots& slots) {
  std::vector<Entry> entries;
  for (const tops_slot_info* slot : slots) {
    entries.push_back({slot->name, sentence(slot->doc) + (is_optional(*slot) ? " Optional." : "")});
  }
  return entries;
}

std::vector<Entry> attr_entries(const Op& op) {
  std::vector<Entry> entries;
  entries.reserve(op.attrs.size());
  for (const tops_attr_info* attr : op.attrs) {
    entries.push_back({join({attr->name, type_name(*attr)}, ": "), describe(*attr)});
  }
  return entries;
}

std::string backends(const Op& op, tops_pass pass) {
  Strings names;
  while (const tops_backend_info* backend = tops_op_backend(op.handle, pass, count_of(names))) {
    names.emplace_back(backend->name);
  }
  if (tops_op_decomposes(op.handle, pass) != 0) names.emplace_back("as other ops");
  return names.empty() ? "none" : join(names, ", ");
}

void print_in_full(const Op& op) {
  std::cout << wrap(signature(op), kPageWidth, "", "    ") << '\n'
            << wrap(sentence(op.info->doc), kPageWidth);
  print_section("Inputs", slot_entries(op.inputs));
  print_section("Outputs", slot_entries(op.outputs));
  print_section("Attributes", attr_entries(op));
  print_section("Contract", contract(op));
  print_section("Backends, best first",
                {{"forward", backends(op, TOPS_FORWARD)}, {"backward", backends(op, TOPS_BACKWARD)}});
}

void print_catalogue() {
  for (const Family& family : group_by_family(all_ops())) {
    std::cout << family.name << '\n';
    for (const Op& op : family.ops) std::cout << "  " << signature(op) << '\n';
    std::cout << '\n';
  }
  std::cout << "? marks what may be omitted. 'tensorops ops NAME' describes one op.\n";
}

}  // namespace

int run_ops(const Strings& arguments) {
  std::vector<Op> ops;
  for (const std::string& name : arguments) {
    if (name.starts_with('-')) throw UsageError("ops has no option '" + name + "'");
    ops.emplace_back(find_op(name.c_str()));
  }
  if (ops.empty()) print_catalogue();
  for (const Op& op : ops) {
    if (&op != ops.data()) std::cout << "\n\n";
    print_in_full(op);
  }
  return 0;
}

}  // namespace tops::cli

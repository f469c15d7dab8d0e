// `tensorops ops`: lays out op descriptions for a terminal.
#include <iostream>

#include "client/handles.h"
#include "tools/cli/commands.h"
#include "tools/common/description.h"

namespace tops::tools {
namespace {

Entries slot_entries(const Slots& slots) {
  Entries entries;
  for (const Slot& slot : slots)
    entries.push_back({slot.name, slot.doc + (slot.is_optional() ? " Optional." : "")});
  return entries;
}

Entries attr_entries(const OpDescription& op) {
  Entries entries;
  for (const Attribute& attr : op.attrs) entries.push_back({attr.name + ": " + attr.kind, attr.doc});
  return entries;
}

void print_in_full(const OpDescription& op) {
  std::cout << wrap(op.signature, kTerminalWidth, "", "    ") << '\n' << wrap(op.summary, kTerminalWidth);
  std::cout << section("Inputs", slot_entries(op.inputs));
  std::cout << section("Outputs", slot_entries(op.outputs));
  std::cout << section("Attributes", attr_entries(op));
  std::cout << section("Contract", op.contract);
  std::cout << section("Backends, best first", describe_backends(op));
}

void print_all_signatures() {
  for (const Family& family : group_by_family(describe_all_ops())) {
    std::cout << family.name << '\n';
    for (const OpDescription& op : family.ops) std::cout << "  " << op.signature << '\n';
    std::cout << '\n';
  }
  std::cout << "? marks what may be omitted. 'tensorops ops NAME' describes one op.\n";
}

}  // namespace

int run_ops(const OpsOptions& options) {
  // All are looked up first, so that nothing is printed if a name is wrong.
  std::vector<OpDescription> ops;
  ops.reserve(options.names.size());
  for (const std::string& name : options.names) ops.emplace_back(client::find_op(name.c_str()));
  if (ops.empty()) print_all_signatures();
  for (const OpDescription& op : ops) {
    if (&op != ops.data()) std::cout << "\n\n";
    print_in_full(op);
  }
  return 0;
}

}  // namespace tops::tools

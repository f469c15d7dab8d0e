// Writes each op's options struct and helpers. ops.h.in states the conventions and has the shared code.
#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <stdexcept>

#include "tools/codegen/generate.h"

namespace tops::tools {
namespace {

constexpr size_t kWidth = 110;

// The helpers' own names, and the keywords that a slot or an attribute might plausibly be called.
constexpr auto kReserved = std::to_array<std::string_view>(
    {"stream",       "options", "command",  "error", "attrs", "all_inputs", "all_outputs", "input_grads",
     "output_grads", "and",     "auto",     "bool",  "class", "const",      "default",     "double",
     "float",        "int",     "long",     "new",   "not",   "operator",   "or",          "short",
     "signed",       "static",  "unsigned", "xor",   "scope", "results",    "ok"});

// ---- C text ----------------------------------------------------------------------------------------------

// Breaks up whatever would end a comment, nest one or start a trigraph.
std::string escape_comment(std::string text) {
  for (const char* pair : {"*/", "/*", "??"}) {
    for (size_t at = text.find(pair); at != std::string::npos; at = text.find(pair))
      text.insert(at + 1, 1, ' ');
  }
  return text;
}

// `head`, the items between commas, then `tail`, broken between items where a line would be too long.
std::string wrap_list(const std::string& head, const Strings& items, const std::string& tail) {
  const std::string indent(head.find_first_not_of(' ') + 4, ' ');
  std::string text;
  std::string line = head;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string item = items[i] + (i + 1 < items.size() ? "," : tail);
    if (line.size() + 1 + item.size() > kWidth) {
      text.append(line).append("\n");
      line = indent;
    } else if (i > 0) {
      line += ' ';
    }
    line += item;
  }
  return text + line + '\n';
}

std::string call(const std::string& function, const Strings& arguments) {
  return function + '(' + join(arguments, ", ") + ')';
}

std::string option(const std::string& field, const char* none) {
  return call("TOPS_DETAIL_OPTION", {field, none});
}

// C has no empty arrays, but null entries past the count do no harm.
std::string array(const std::string& declaration, const Strings& items) {
  return wrap_list("  " + declaration + "[] = {", items.empty() ? Strings{"NULL"} : items, "};");
}

// ---- One op ----------------------------------------------------------------------------------------------

struct Variable {
  std::string type;
  std::string name;
  std::string doc;
};
using Variables = std::vector<Variable>;

Strings names_of(const std::vector<Variables>& groups) {
  Strings names;
  for (const Variables& group : groups) {
    for (const Variable& variable : group) names.push_back(variable.name);
  }
  return names;
}

constexpr const char* kRead = "const tops_tensor*";
constexpr const char* kWritten = "tops_tensor**";

// Sorts an op's slots and attributes into parameters and fields, and keeps the expression that reads each.
class OpWriter {
 public:
  explicit OpWriter(const OpDescription& op)
      : op_(op), name_("tops_" + op.name), scoped_("tops_s_" + op.name) {
    if (op.name.starts_with("s_") || op.name.starts_with("scope_") || op.name.ends_with("_into") ||
        op.name.ends_with("_outputs")) {
      throw std::runtime_error(name_ + ": the op's name could clash with those that scopes use");
    }
    // This field comes first so that the initialiser {0} sets a pointer. An optional number refuses a bare 0.
    declare(fields_, "const char*", "backend", "The only backend to ask.");
    for (const Attribute& attr : op.attrs) attrs_.push_back(add_attr(attr));
    if (takes_list()) {
      add_list(op.inputs[0]);
    } else {
      for (const Slot& slot : op.inputs) add_input(slot);
    }
    for (const Slot& slot : op.outputs) add_output(slot);
    if (has_backward()) {
      declare(fields_, "int32_t", "accumulate", "Backward only. Nonzero adds to the gradient tensors given.");
    }
  }

  void write(std::ostream& out) const {
    write_heading(out);
    write_options(out);
    write_command(out);
    write_forward(out);
    if (has_backward()) write_backward(out);
    write_scoped(out);
  }

 private:
  bool takes_list() const { return op_.inputs.size() == 1 && op_.inputs[0].is_variadic(); }
  bool has_backward() const { return op_.has(TOPS_OP_DIFFERENTIABLE); }

  void declare(Variables& list, const std::string& type, const std::string& name, const std::string& doc) {
    if (std::ranges::count(kReserved, name) != 0 || !names_.insert(name).second) {
      throw std::runtime_error(name_ + ": the name '" + name + "' is reserved in ops.h, or is used twice");
    }
    list.push_back({type, name, doc});
  }

  std::string add_attr(const Attribute& attribute) {
    const tops_attr_info& attr = *attribute.info;
    const bool required = attr.required != 0;
    const std::string& name = attribute.name;
    const std::string quoted = '"' + name + '"';
    const auto add = [&](const char* type, const char* advice = "") {
      declare(required ? attr_params_ : fields_, type, name, attribute.doc + advice);
    };
    const auto read = [&](const std::string& suffix, const char* none) {
      return required ? name + suffix : option(name + suffix, none);
    };

    if (attr.type == TOPS_ATTR_STRING) {
      add("const char*");
      return call("tops_detail_string", {quoted, read("", "NULL")});
    }
    if (const bool is_real = attr.type == TOPS_ATTR_FLOATS; is_real || attr.type == TOPS_ATTR_INTS) {
      add(is_real ? "const double*" : "const int64_t*");
      declare(required ? attr_params_ : fields_, "int64_t", name + "_count", "");
      return call(is_real ? "tops_detail_reals" : "tops_detail_list",
                  {quoted, required ? "1" : "0", read("", "NULL"), read("_count", "0")});
    }

    // Zero can stand for "omitted" where it is no value, or is the default anyway.
    const bool is_bool = attr.type == TOPS_ATTR_BOOL;
    const bool is_dtype = attr.type == TOPS_ATTR_DTYPE;
    const bool plain = required || is_dtype ||
                       (is_bool && attr.default_value != nullptr && attr.default_value->integer == 0);
    const std::string value = read(plain ? "" : ".value", "0");
    const std::string given = required ? "1" : plain ? value : read(".set", "0");
    if (attr.type == TOPS_ATTR_FLOAT) {
      add(plain ? "double" : "tops_optional_float");
      return call("tops_detail_float", {quoted, given, value});
    }
    if (is_dtype) {
      add("tops_dtype");
      return call("tops_detail_integer", {quoted, given, "TOPS_ATTR_DTYPE", value});
    }
    if (plain) {
      add(is_bool ? "int32_t" : "int64_t");
    } else {
      add("tops_optional_int", is_bool ? " False is TOPS_SET(0)." : "");
    }
    return call("tops_detail_integer", {quoted, given, is_bool ? "TOPS_ATTR_BOOL" : "TOPS_ATTR_INT",
                                        is_bool ? value + " != 0" : value});
  }

  // Declares a slot or its gradient, and returns the expression for it.
  std::string add_tensor(const Slot& slot, Variables& params, const char* type, const std::string& name,
                         const std::string& doc) {
    // The helper would have to allocate an array for the list and the other slots together.
    if (slot.is_variadic())
      throw std::runtime_error(name_ + ": ops.h takes a list only as an op's sole input");
    declare(slot.is_optional() ? fields_ : params, type, name, doc);
    return slot.is_optional() ? option(name, "NULL") : name;
  }

  std::string add_gradient(const Slot& slot, Variables& params, const char* type) {
    if (!has_backward() || !slot.is_differentiable()) return "NULL";
    const std::string& name = slot.name;
    return add_tensor(slot, params, type, name + "_grad", "Backward only. The gradient of " + name + '.');
  }

  void add_input(const Slot& slot) {
    inputs_.push_back(add_tensor(slot, input_params_, kRead, slot.name, slot.doc));
    input_grads_.push_back(add_gradient(slot, input_grad_params_, kWritten));
  }

  // The caller's arrays go to the generic calls as they are.
  void add_list(const Slot& slot) {
    const std::string& name = slot.name;
    declare(input_params_, "const tops_tensor* const*", name, slot.doc);
    declare(input_params_, "int32_t", name + "_count", "");
    if (has_backward()) declare(input_grad_params_, kWritten, name + "_grad", "");
  }

  void add_output(const Slot& slot) {
    const std::string address = add_tensor(slot, output_params_, kWritten, slot.name, slot.doc);
    outputs_.push_back(address);
    const std::string field = "options->" + slot.name;
    saved_outputs_.push_back(slot.is_optional() ? "options && " + field + " ? *" + field + " : NULL"
                                                : address);
    output_grads_.push_back(add_gradient(slot, output_grad_params_, kRead));
  }

  void write_heading(std::ostream& out) const {
    std::string rule = "/* ---- " + op_.name + ' ';
    rule.resize(kWidth - 3, '-');
    out << '\n' << rule << " */\n\n" << wrap(escape_comment(op_.summary), kWidth, "/* ", " * ") << " *\n";
    for (const Variables& list : {input_params_, attr_params_, output_params_}) {
      for (const Variable& param : list) {
        if (!param.doc.empty()) write_item(out, param.name, param.doc);
      }
    }
    for (const Entry& entry : op_.contract) write_item(out, entry.label, entry.text);
    out << " */\n";
  }

  static void write_item(std::ostream& out, const std::string& label, const std::string& text) {
    out << wrap(escape_comment(label + ": " + text), kWidth, " * ", " *     ");
  }

  void write_options(std::ostream& out) const {
    out << "typedef struct " << name_ << "_options {\n";
    for (const Variable& field : fields_) {
      if (!field.doc.empty()) out << wrap(escape_comment(field.doc) + " */", kWidth, "  /* ", "   * ");
      out << "  " << field.type << ' ' << field.name << ";\n";
    }
    out << "} " << name_ << "_options;\n";
  }

  static void write_signature(std::ostream& out, const std::string& result, const std::string& function,
                              const std::vector<Variables>& groups) {
    Strings params;
    for (const Variables& group : groups) {
      for (const Variable& param : group) params.push_back(param.type + ' ' + param.name);
    }
    out << '\n' << wrap_list("static inline " + result + ' ' + function + '(', params, ") {");
  }

  void write_head(std::ostream& out, const char* suffix, const std::vector<Variables>& groups) const {
    write_signature(out, "tops_error*", name_ + suffix, groups);
  }

  Variables options_param() const { return {{"const " + name_ + "_options*", "options", ""}}; }
  static Variables stream_param() { return {{"tops_stream*", "stream", ""}}; }

  void write_command(std::ostream& out) const {
    write_head(out, "_command", {attr_params_, options_param(), {{"tops_command**", "command", ""}}});
    if (!attrs_.empty()) out << "  tops_attr attrs[] = {\n      " << join(attrs_, ",\n      ") << "};\n";
    out << wrap_list("  return tops_detail_command(",
                     {"\"" TOPS_BUILT_IN + op_.name + '"', attrs_.empty() ? "NULL" : "attrs",
                      std::to_string(attrs_.size()), option("backend", "NULL"), "command"},
                     ");")
        << "}\n";
  }

  void write_command_call(std::ostream& out) const {
    Strings attrs = names_of({attr_params_, options_param()});
    attrs.emplace_back("&command");
    out << "  tops_command* command = NULL;\n"
        << wrap_list("  tops_error* error = " + name_ + "_command(", attrs, ");");
  }

  void write_tail(std::ostream& out, const std::string& function, const Strings& arguments) const {
    write_command_call(out);
    out << wrap_list("  return error ? error : " + function + "(command, stream, ", arguments, ");") << "}\n";
  }

  std::string input_array() const { return takes_list() ? input_params_[0].name : "all_inputs"; }
  std::string input_count() const {
    return takes_list() ? input_params_[1].name : std::to_string(inputs_.size());
  }

  void write_forward(std::ostream& out) const {
    write_head(out, "", {stream_param(), input_params_, attr_params_, output_params_, options_param()});
    if (!takes_list()) out << array("const tops_tensor* all_inputs", inputs_);
    out << array("tops_tensor** all_outputs", outputs_);
    write_tail(out, "tops_detail_forward",
               {input_array(), input_count(), "all_outputs", std::to_string(outputs_.size())});
  }

  void write_backward(std::ostream& out) const {
    Variables saved = output_params_;
    for (Variable& param : saved) param.type = kRead;
    write_head(out, "_backward",
               {stream_param(), output_grad_params_, input_params_, attr_params_, saved, input_grad_params_,
                options_param()});
    if (!takes_list()) {
      out << array("const tops_tensor* all_inputs", inputs_)
          << array("tops_tensor** input_grads", input_grads_);
    }
    out << array("const tops_tensor* all_outputs", saved_outputs_)
        << array("const tops_tensor* output_grads", output_grads_);
    write_tail(out, takes_list() ? "tops_detail_list_backward" : "tops_detail_backward",
               {input_array(), takes_list() ? input_grad_params_[0].name : "input_grads", input_count(),
                "all_outputs", "output_grads", std::to_string(outputs_.size()), option("accumulate", "0")});
  }

  // tops_s_NAME_into, and tops_s_NAME, which calls it with no output given.
  void write_scoped(std::ostream& out) const {
    const Variables scope = {{"tops_scope*", "scope", ""}};
    Variables given = output_params_;
    for (Variable& param : given) param.type = "tops_tensor*";
    const Strings required = names_of({given});
    const bool has_struct = required.size() != 1;
    const std::string result = has_struct ? scoped_ + "_outputs" : "tops_tensor*";
    if (has_struct) {
      out << "\ntypedef struct " << result << " {\n";
      for (const std::string& name : required) out << "  tops_tensor* " << name << ";\n";
      out << "} " << result << ";\n";
    }

    write_signature(out, result, scoped_ + "_into",
                    {scope, input_params_, attr_params_, given, options_param()});
    Strings places = outputs_;
    for (size_t i = 0; i < places.size(); ++i) {
      if (!op_.outputs[i].is_optional()) places[i].insert(0, 1, '&');
    }
    if (!takes_list()) out << array("const tops_tensor* all_inputs", inputs_);
    out << array("tops_tensor** all_outputs", places);
    write_command_call(out);
    out << wrap_list("  const int32_t ok = tops_detail_scope_forward(",
                     {"scope", "error", "command", input_array(), input_count(), "all_outputs",
                      std::to_string(places.size())},
                     ");")
        << "  if (!ok) " << join(required, " = ") << " = NULL;\n";
    if (has_struct) out << wrap_list("  const " + result + " results = {", required, "};");
    out << "  return " << (has_struct ? "results" : required[0]) << ";\n}\n";

    write_signature(out, result, scoped_, {scope, input_params_, attr_params_, options_param()});
    Strings arguments = names_of({scope, input_params_, attr_params_});
    arguments.insert(arguments.end(), required.size(), "NULL");
    arguments.emplace_back("options");
    out << wrap_list("  return " + scoped_ + "_into(", arguments, ");") << "}\n";
  }

  const OpDescription& op_;
  std::string name_, scoped_;
  std::set<std::string> names_;
  Variables fields_, attr_params_, input_params_, output_params_, input_grad_params_, output_grad_params_;
  Strings attrs_, inputs_, outputs_, saved_outputs_, input_grads_, output_grads_;
};

}  // namespace

std::string c_helpers(const std::vector<OpDescription>& ops) {
  std::ostringstream out;
  for (const OpDescription& op : ops) OpWriter(op).write(out);
  return out.str();
}

}  // namespace tops::tools

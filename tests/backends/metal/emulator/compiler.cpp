#include "backends/metal/emulator/compiler.h"

#include <regex>
#include <set>
#include <sstream>

#include "backends/gpu/emulator/source.h"

namespace emulator {
namespace {

constexpr unsigned kMaxBindings = 31;

std::string without_comments(const std::string& source) {
  std::istringstream lines(source);
  std::string code;
  for (std::string line; std::getline(lines, line);) code += line.substr(0, line.find("//")) + '\n';
  return code;
}

std::string excerpt(const std::string& code, size_t place) {
  const size_t start = code.rfind('\n', place) + 1;
  return code.substr(start, code.find('\n', place) - start);
}

// The source is formatted, so `*` or `&` straight after a type's name or its `>` declares a pointer or
// reference.
bool declares_pointer(const std::string& code, size_t at) {
  const char before = code[at - 1];
  const bool ends_type = std::isalnum(before) != 0 || before == '>';
  return (code[at] == '*' || code[at] == '&') && ends_type && code[at + 1] != '(' &&
         code[at + 1] != '/';  // no operator or comment
}

// Whether the declaration that ends at `at` names an address space.
bool names_address_space(const std::string& code, size_t at) {
  size_t start = at;
  for (int depth = 0; start > 0; --start) {
    const char c = code[start - 1];
    if (depth == 0 && std::string_view("(,;{}<").find(c) != std::string_view::npos) break;
    depth += c == '>' ? 1 : c == '<' ? -1 : 0;
  }
  static const std::regex space(
      R"(\b(TOPS_(GLOBAL|SHARED|CONSTANT|THREAD)|device|threadgroup|constant|thread)\b)");
  return std::regex_search(code.substr(start, at - start), space);
}

// Empty if there is nothing to object to.
std::string objection(const std::string& code) {
  static const std::set<std::string> attributes = {"buffer", "max_total_threads_per_threadgroup",
                                                   "thread_position_in_threadgroup",
                                                   "threadgroup_position_in_grid"};
  // No option stops Metal's compiler from fusing, and this one never does.
  if (code.find("#pragma METAL fp contract(off)") > code.find("namespace tops"))
    return "products and sums would be fused";
  for (size_t at = 1; at + 1 < code.size(); ++at) {
    if (declares_pointer(code, at) && !names_address_space(code, at))
      return "no address space in: " + excerpt(code, at);
    if (code[at] != '[') continue;
    if (code[at + 1] == '[' &&
        !attributes.contains(code.substr(at + 2, code.find_first_of("(]", at) - at - 2))) {
      return "an unknown attribute in: " + excerpt(code, at);
    }
    const size_t close = code.find_first_not_of("&=", at + 1);
    if (code[close] == ']' && code[close + 1] == '(') return "a lambda in: " + excerpt(code, at);
  }
  return "";
}

// Reads the entry point's parameters, and returns the code that calls it with what is bound to them.
std::string describe_entry(const std::string& code, Program& program) {
  static const std::regex head(
      R"(\[\[max_total_threads_per_threadgroup\(([\w:]+)\)\]\] kernel void (\w+)\(([^{]*)\) \{)");
  static const std::regex parameter(R"((constant |device )?([\w:]+)[*&]? \w+ \[\[(\w+)\(?(\d*)\)?\]\])");
  const std::string tail = code.substr(std::min(code.rfind("[[max_total"), code.size()));
  std::smatch entry;
  if (!std::regex_search(tail, entry, head)) return "#error there is no entry point\n";
  program.entry = entry[2];
  std::string arguments;
  std::string sizes;
  std::set<unsigned> used;
  for (std::sregex_iterator each(entry[3].first, entry[3].second, parameter), end; each != end; ++each) {
    const std::smatch& found = *each;
    arguments += arguments.empty() ? "" : ", ";
    if (found[3] != "buffer") {
      arguments +=
          found[3] == "threadgroup_position_in_grid" ? "emulated_thread.block.x" : "emulated_thread.index.x";
      continue;
    }
    const Binding binding = {static_cast<unsigned>(std::stoul(found[4])), found[1] == "constant "};
    if (binding.index >= kMaxBindings || !used.insert(binding.index).second)
      return "#error a binding index is too large or is used twice\n";
    arguments += (binding.is_constant ? "*(" : "(") + found.str(1) + found.str(2) +
                 "*)(uint64_t)parameters[" + std::to_string(program.bindings.size()) + "]";
    if (binding.is_constant) sizes += "sizeof(" + found.str(2) + "), ";
    program.bindings.push_back(binding);
  }
  return "#define EMULATED_SIZES " + sizes + "\nEMULATED_MODULE(" + program.entry + "(" + arguments + "), " +
         entry.str(1) + ")\n";
}

}  // namespace

Program compile(std::string source) {
  Program program;
  if (!plant_fault(source, program.log)) return program;
  const std::string code = without_comments(source);
  program.log = objection(code);
  if (!program.log.empty()) return program;
  const std::optional<std::string> library = build_library(
      {"'" EMULATOR_CLANG "' -x clcpp -cl-std=clc++2021 -cl-no-stdinc -nostdinc -I'" EMULATOR_HEADERS "' "
       "-Xclang -cl-ext=-all,+cl_khr_fp16,+__opencl_c_int64,+__opencl_c_generic_address_space,"
       "+__opencl_c_program_scope_global_variables "
       "-Wno-unknown-attributes -Wno-unknown-pragmas -Wno-pass-failed -Werror=c++17-extensions "
       "-Werror=c++20-extensions -Werror=zero-length-array",
       "-S -Xclang -emit-pch"},
      code + describe_entry(code, program), program.log);
  if (library) program.module = load_library(*library);
  return program;
}

}  // namespace emulator

#include "graph/ir/dot.h"

#include "graph/ir/fusion.h"

namespace tops::graph {
namespace {

// An op's name has no character that a quoted string would need escaped.
class DotWriter {
 public:
  DotWriter(const Recording& program, int64_t peak_bytes) : r_(program), sources_(program.buffers.size()) {
    nodes_ = concat("digraph plan {\n  label=\"", program.nodes.size(), " steps in ", peak_bytes,
                    " bytes\";\n  node [shape=box];\n");
    for (int i = 0; i < std::ssize(r_.inputs); ++i) {
      const Id buffer = r_.buffer_of(r_.inputs[i].value);
      if (buffer != kNoId) sources_[buffer] = add_end(concat("input ", i));
    }
    for (const Node& step : r_.nodes) {
      if (!step.fusion) {
        add_command(step, "  ");
        continue;
      }
      nodes_ += concat("  subgraph cluster_", count_, " {\n    label=\"fused\";\n");
      for (const Node& member : step.fusion->members) add_command(member, "    ");
      nodes_ += "  }\n";
    }
    for (int i = 0; i < std::ssize(r_.outputs); ++i)
      add_edge(r_.outputs[i].value, add_end(concat("output ", i)));
  }

  std::string text() const { return concat(nodes_, ends_, edges_, "}\n"); }

 private:
  int add_end(const std::string& label) {
    ends_ += concat("  n", ++count_, " [label=\"", label, "\", shape=ellipse];\n");
    return count_;
  }

  // From the last command that wrote the value's buffer.
  void add_edge(Id value, int to) {
    int& source = sources_[r_.buffer_of(value)];
    if (source == 0) source = add_end("tensor");
    const tops_tensor& x = r_.tensor(value);
    const bool is_channels_last = x.rank > 2 && !x.contiguous && x.shape[1] > 1 && x.strides[1] == 1;
    edges_ += concat("  n", source, " -> n", to, " [label=\"", dtype_name(x.dtype), " ", x.own_shape,
                     is_channels_last ? ", channels-last" : "", "\"];\n");
  }

  void add_command(const Node& node, const char* indent) {
    const int own = ++count_;
    const bool writes_callers = std::ranges::any_of(
        node.writes, [&](Id value) { return value != kNoId && !r_.is_intermediate(value); });
    nodes_ +=
        concat(indent, "n", own, " [label=\"", node.number, ": ", node.op().info.name,
               node.is_backward() ? " backward" : "", "\"", writes_callers ? ", peripheries=2" : "", "];\n");
    r_.for_each_buffer(node.reads, [&](Id value, Id) { add_edge(value, own); });
    r_.for_each_buffer(node.writes, [&](Id, Id buffer) { sources_[buffer] = own; });
  }

  const Recording& r_;
  std::vector<int> sources_;  // 0 for none yet
  int count_ = 0;
  std::string nodes_;
  std::string ends_;  // apart, so that none is inside a chain's box
  std::string edges_;
};

}  // namespace

std::string to_dot(const Recording& program, int64_t peak_bytes) {
  return DotWriter(program, peak_bytes).text();
}

}  // namespace tops::graph

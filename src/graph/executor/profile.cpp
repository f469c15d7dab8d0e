#include "graph/executor/profile.h"

#include <charconv>
#include <map>

#include "graph/ir/fusion.h"

using namespace tops;
using namespace tops::graph;

namespace {

constexpr double kMicroseconds = 1e6;

std::string fixed(double value, int decimals) {
  std::array<char, 48> digits = {};
  const auto end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals);
  return {digits.data(), end.ptr};
}

std::string name_of(const Node& node) {
  std::string name;
  for (const Node& member : node.fusion ? std::span(node.fusion->members) : std::span(&node, 1))
    name +=
        concat(name.empty() ? "" : " + ", member.op().listed.name, member.is_backward() ? " backward" : "");
  return name;
}

// A long list is cut short.
std::string list_of(std::span<tops_tensor* const> operands) {
  constexpr int kMaxListed = 8;
  std::string text;
  int count = 0;
  for (const tops_tensor* x : operands) {
    if (x == nullptr || !is_dense(*x)) continue;
    if (++count > kMaxListed) return concat(text, ", ...");
    text += concat(count == 1 ? "" : ", ", dtype_name(x->dtype), " ", x->own_shape);
  }
  return text;
}

// "64", or "4-64" if the loops differ.
std::string tasks_of(std::span<const LoopTimes::Entry> loops) {
  if (loops.empty()) return "1";
  const auto [fewest, most] = std::ranges::minmax(loops, {}, &LoopTimes::Entry::tasks);
  return loops.size() == 1 ? concat(most.tasks) : concat(fewest.tasks, "-", most.tasks);
}

std::string json_of(std::span<const LoopTimes::Entry> loops) {
  std::string text;
  for (const LoopTimes::Entry& entry : loops) {
    text += concat(text.empty() ? "" : ", ", R"({"tasks": )", entry.tasks, R"(, "count": )", entry.loops,
                   R"(, "dur": )", fixed(entry.seconds * kMicroseconds, 3), "}");
  }
  return concat("[", text, "]");
}

// The first `numbers` columns are set to the right.
std::string aligned(const std::vector<std::vector<std::string>>& rows, size_t numbers) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      text += i < numbers ? concat(gap, row[i], "  ") : concat(row[i], gap, "  ");
    }
    text += concat(row.back(), "\n");
  }
  return text;
}

}  // namespace

LoopTimes& tops_profile::start(tops_stream& stream) {
  stream.wait();
  start_ = Clock::now();
  return step_loops_;
}

void tops_profile::start_step(const Node& node, const Preparation& preparation,
                              tops_tensor* const* operands) {
  const bool has_kernel = !preparation.choices.empty() && preparation.choices.front().op == &node.op();
  const char* name = texts_.emplace_back(name_of(node)).c_str();
  const std::string& list =
      texts_.emplace_back(concat(list_of({operands, node.reads.size()}), " -> ",
                                 list_of({operands + node.reads.size(), node.writes.size()})));
  steps_.push_back({sizeof(tops_step_info), node.number, name,
                    has_kernel ? preparation.choices.front().kernel->name() : "", list.c_str(),
                    preparation.peak.bytes, 0, 0});
  step_loops_ = {};
  steps_.back().start = now();
}

void tops_profile::end_step(tops_stream& stream) {
  stream.wait();
  steps_.back().seconds = now() - steps_.back().start;
  loops_.emplace_back(step_loops_.entries().begin(), step_loops_.entries().end());
}

void tops_profile::finish() {
  write_table();
  write_trace();
}

void tops_profile::write_table() {
  struct Total {
    double seconds = 0;
    int64_t steps = 0;
  };
  std::map<std::string_view, Total> by_name;
  double all = 0;
  for (const tops_step_info& step : steps_) {
    by_name[step.name].seconds += step.seconds;
    ++by_name[step.name].steps;
    all += step.seconds;
  }
  const auto time = [](double seconds) { return fixed(seconds * kMicroseconds, 1); };
  const auto share = [&](double seconds) { return concat(fixed(all > 0 ? 100 * seconds / all : 0, 1), "%"); };

  std::vector<std::vector<std::string>> rows = {
      {"Command", "Microseconds", "Share", "Tasks", "Op", "Backend", "Operands"}};
  for (const tops_step_info& step : steps_)
    rows.push_back({concat(step.command), time(step.seconds), share(step.seconds),
                    tasks_of(loops_[&step - steps_.data()]), step.name, step.backend, step.operands});
  table_ = aligned(rows, 4);

  std::vector<std::pair<std::string_view, Total>> totals(by_name.begin(), by_name.end());
  std::ranges::sort(totals, std::greater(), [](const auto& total) { return total.second.seconds; });
  totals.emplace_back("all", Total{all, std::ssize(steps_)});
  rows = {{"Steps", "Microseconds", "Share", "Op"}};
  for (const auto& [name, total] : totals)
    rows.push_back({concat(total.steps), time(total.seconds), share(total.seconds), std::string(name)});
  table_ += concat("\n", aligned(rows, 3));
}

// The names of ops and backends have no character that JSON would need escaped: see check_name.
void tops_profile::write_trace() {
  trace_ = R"({"traceEvents": [)";
  for (const tops_step_info& step : steps_) {
    trace_ += concat(&step == steps_.data() ? "\n" : ",\n", R"({"name": ")", step.name, R"(", "cat": ")",
                     step.backend, R"(", "ph": "X", "pid": 0, "tid": 0, "ts": )",
                     fixed(step.start * kMicroseconds, 3), R"(, "dur": )",
                     fixed(step.seconds * kMicroseconds, 3), R"(, "args": {"command": )", step.command,
                     R"(, "operands": ")", step.operands, R"(", "scratch_bytes": )", step.scratch_bytes,
                     R"(, "loops": )", json_of(loops_[&step - steps_.data()]), "}}");
  }
  trace_ += "\n]}\n";
}

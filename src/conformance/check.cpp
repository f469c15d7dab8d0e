#include "conformance/check.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "client/libraries.h"
#include "conformance/session.h"

namespace tops::conformance {
namespace {

const tops_backend_info& find_backend(const std::string& name) {
  std::string known;
  for (int32_t i = 0; i < tops_backend_count(); ++i) {
    if (tops_backend_at(i)->name == name) return *tops_backend_at(i);
    known.append(i == 0 ? "" : ", ").append(tops_backend_at(i)->name);
  }
  throw std::runtime_error("there is no backend named '" + name + "'; this machine has " + known);
}

// Without its library a vendor's backend declines every call, and the device's own kernels would be checked.
std::string lack_of(const tops_backend_info& backend) {
  const bool is_vendor = (backend.flags & TOPS_BACKEND_VENDOR) != 0;
  const tops_library_info* library = is_vendor ? client::missing_library(backend) : nullptr;
  if (library == nullptr) return "";
  return std::string(backend.name) + " cannot be opened: " + library->name +
         " did not load: " + library->detail;
}

std::vector<const tops_op*> chosen_ops(const Options& options) {
  std::vector<const tops_op*> ops;
  ops.reserve(options.ops.size());
  for (const std::string& name : options.ops) ops.push_back(client::find_op(name.c_str()));
  for (int32_t i = 0; options.ops.empty() && i < tops_op_count(); ++i) ops.push_back(tops_op_at(i));
  return ops;
}

bool has_kernel(const tops_op* op, std::string_view name) {
  for (int32_t i = 0; const tops_backend_info* backend = tops_op_backend(op, TOPS_FORWARD, i); ++i) {
    if (backend->name == name) return true;
  }
  return false;
}

bool is_built_in(const tops_op* op) {
  const tops_op* built_in = nullptr;
  tops_error_release(tops_op_find(client::qualified(tops_op_describe(op)->name).c_str(), &built_in));
  return built_in == op;
}

class Runner {
 public:
  explicit Runner(const Options& options) : options_(options), references_(all_references()) {
    for (const std::string& name : options.backends) {
      const tops_backend_info& backend = find_backend(name);
      add(Target(backend));
      if (const std::string lack = lack_of(backend); !lack.empty()) throw std::runtime_error(lack);
    }
    for (int32_t i = 0; options.backends.empty() && i < tops_backend_count(); ++i) open(*tops_backend_at(i));
  }

  OpReport check(const tops_op* op) {
    OpReport report{tops_op_describe(op)->name};
    for (const std::string& reason : closed_) count_skip(report, reason, 1);
    for (const auto& [name, reason] : lacking_) {
      if (has_kernel(op, name)) count_skip(report, reason, 1);
    }
    if (!is_built_in(op)) {
      count_skip(report, "it is a plugin's op, and has no reference here", 1);
      return report;
    }
    const Reference* current = nullptr;
    Plan plan(op, options_.depth == Depth::Full, options_.seed,
              [&](const Problem& problem, int64_t number, Random& random) {
                const auto run_on = [&](std::span<const Target> targets, const Problem& posed) {
                  Session session(*current, posed, origin(number), random, targets, report);
                  check(session);
                };
                if (!exact_.empty()) run_on(exact_, problem);
                if (!flushing_.empty()) run_on(flushing_, without_subnormals(problem));
                for (const Target& vendor : vendors_) {
                  if (!has_kernel(op, vendor.name)) continue;
                  Problem posed = problem;
                  posed.for_vendor = true;
                  run_on({&vendor, 1}, posed);
                }
              });
    for (const auto& reference : references_) {
      if (std::string_view(reference->op()) != client::unqualified(report.op.c_str())) continue;
      current = reference.get();
      current->add_problems(plan);
    }
    if (current == nullptr) {
      ++report.cases.failed;
      report.failures.push_back(report.op + " has no reference in src/conformance/references");
    }
    return report;
  }

 private:
  void add(Target target) {
    (target.is_vendor            ? vendors_
     : target.flushes_subnormals ? flushing_
                                 : exact_)
        .push_back(std::move(target));
  }

  // A backend that nobody named may be for a device that this machine lacks.
  void open(const tops_backend_info& backend) {
    try {
      Target target(backend);
      std::string lack = lack_of(backend);
      if (lack.empty()) return add(std::move(target));
      lacking_.emplace_back(backend.name, std::move(lack));
    } catch (const client::Error& error) {
      if ((backend.flags & TOPS_BACKEND_VENDOR) != 0) return;  // the device's own backend gives the reason
      closed_.push_back(std::string(backend.name) + " cannot be opened: " + error.what());
    }
  }

  std::string origin(int64_t number) const {
    return "problem " + std::to_string(number) + ", seed " + std::to_string(options_.seed) +
           (options_.depth == Depth::Full ? ", full depth" : ", quick depth");
  }

  static void check(Session& session) {
    try {
      const Exacts outputs = check_forward(session);
      if (!outputs.empty()) check_backward(session, outputs);
    } catch (const std::runtime_error& error) {
      session.record("while checking", error.what());
    }
  }

  const Options& options_;
  References references_;
  std::vector<Target> exact_;
  std::vector<Target> flushing_;
  std::vector<Target> vendors_;  // each has sessions of its own, for the ops that it has kernels for
  std::vector<std::string> closed_;
  std::vector<std::pair<std::string, std::string>> lacking_;  // backends whose library is missing, and why
};

}  // namespace

Report run(const Options& options) {
  const std::vector<const tops_op*> ops = chosen_ops(options);
  Runner runner(options);
  Report report;
  for (const tops_op* op : ops) {
    const OpReport& done = report.ops.emplace_back(runner.check(op));
    report.cases.passed += done.cases.passed;
    report.cases.failed += done.cases.failed;
    report.cases.skipped += done.cases.skipped;
    if (options.on_op_done) options.on_op_done(done);
  }
  return report;
}

}  // namespace tops::conformance

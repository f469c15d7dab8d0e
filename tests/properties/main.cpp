// Random calls to every op: each result is right or an error, and never a crash or a hang.
//
//   TENSOROPS_TEST_SEED    where the random numbers start
//   TENSOROPS_TEST_CASES   how many cases each op gets
//   TENSOROPS_TEST_OP      only this op
//   TENSOROPS_TEST_CASE    only the case with this number
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "client/handles.h"
#include "properties/attempt.h"
#include "support/memory_cap.h"

// Some calls ask for more memory than there is. These stand in for the cap.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256";
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tops::conformance {
namespace {

constexpr int64_t kMemory = int64_t{256} << 20;
// Of processor time, for a case that takes under a millisecond.
constexpr int kSecondsToHang = 10;
constexpr int kMaxFailuresOfAnOp = 3;
// With fewer, an op may by chance have no call of some fate.
constexpr int64_t kEnoughCases = 200;

int64_t setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoll(text) : usual;
}

struct Settings {
  int64_t seed = setting("TENSOROPS_TEST_SEED", 1);
  int64_t first_case = setting("TENSOROPS_TEST_CASE", 0);
  int64_t cases = std::getenv("TENSOROPS_TEST_CASE") != nullptr ? 1 : setting("TENSOROPS_TEST_CASES", 1000);
  const char* op = std::getenv("TENSOROPS_TEST_OP");
};

// In shared memory, so that it outlives a worker that dies.
struct Progress {
  int32_t op = 0;
  int64_t cases_done = 0;  // of that op
  int op_failures = 0;
  Score op_score;
  int failures = 0;
  Score score;
  std::array<char, 8192> steps{};  // of the case in hand
};

const tops_op_info& current_op(const Progress& progress) {
  return *tops_op_describe(tops_op_at(progress.op));
}

void report(const Settings& settings, Progress& progress, const std::string& fault) {
  const char* op = current_op(progress).name;
  std::printf(
      "FAILED %s: %s\n%s  To repeat it: TENSOROPS_TEST_SEED=%s TENSOROPS_TEST_OP=%s TENSOROPS_TEST_CASE=%s\n",
      op, fault.c_str(), progress.steps.data(), std::to_string(settings.seed).c_str(), op,
      std::to_string(settings.first_case + progress.cases_done).c_str());
  ++progress.op_failures;
  ++progress.failures;
}

bool has_every_type() { return std::ranges::all_of(kAllTypes, tops_dtype_enabled); }

// A test whose calls were all refused, or none, would show nothing.
void check_fates(Progress& progress) {
  const tops_op_info& info = current_op(progress);
  const auto expect = [&](const char* pass, const Fates& fates, bool can_succeed) {
    if (fates.refused > 0 && (fates.judged > 0 || !can_succeed)) return;
    const bool is_excused = !has_every_type() || !kRealIsWide;
    std::printf("%s %s: no call of %s was %s\n", is_excused ? "SKIPPED, for want of types," : "FAILED",
                info.name, pass, fates.refused > 0 ? "judged" : "refused");
    progress.failures += is_excused ? 0 : 1;
  };
  expect("infer", progress.op_score.infer, (info.flags & TOPS_OP_DYNAMIC_SHAPE) == 0);
  expect("forward", progress.op_score.forward, true);
  expect("backward", progress.op_score.backward, (info.flags & TOPS_OP_DIFFERENTIABLE) != 0);
}

void add(Score& total, const Score& more) {
  for (const auto pass : {&Score::infer, &Score::forward, &Score::backward}) {
    for (const auto fate : {&Fates::refused, &Fates::judged, &Fates::unjudged})
      total.*pass.*fate += more.*pass.*fate;
  }
  total.unmade += more.unmade;
}

void set_watchdog(int seconds) {
  const itimerval timer = {{}, {seconds, 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void run_cases(const Settings& settings, const Examples& examples, Progress& progress) {
  uint64_t seed = Random(settings.seed).next();
  for (const char letter : std::string_view(current_op(progress).name)) seed = Random(seed + letter).next();
  const Log log = [&](const std::string& step) {
    const size_t used = std::strlen(progress.steps.data());
    std::snprintf(&progress.steps[used], progress.steps.size() - used, "  %s\n", step.c_str());
  };
  for (; progress.cases_done < settings.cases && progress.op_failures < kMaxFailuresOfAnOp;
       ++progress.cases_done) {
    Random random(Random(seed + settings.first_case + progress.cases_done).next());
    progress.steps[0] = '\0';
    set_watchdog(kSecondsToHang);
    try {
      attempt(examples, random, progress.op_score, log);
    } catch (const std::exception& fault) {
      report(settings, progress, fault.what());
    }
  }
  set_watchdog(0);
}

// Goes on from where `progress` stands.
void work(const Settings& settings, Progress& progress) {
  const References references = all_references();
  const test::MemoryCap cap(kMemory);
  for (; progress.op < tops_op_count(); ++progress.op) {
    if (settings.op != nullptr && client::find_op(settings.op) != tops_op_at(progress.op)) continue;
    if (progress.cases_done < settings.cases && progress.op_failures < kMaxFailuresOfAnOp) {
      const Examples examples(references, tops_op_at(progress.op), settings.seed);
      if (!examples.problems().empty()) run_cases(settings, examples, progress);
    }
    if (settings.cases >= kEnoughCases && progress.op_failures == 0) check_fates(progress);
    add(progress.score, std::exchange(progress.op_score, {}));
    progress.cases_done = progress.op_failures = 0;
  }
}

// Starts another worker after each one that dies.
void supervise(const Settings& settings, Progress& progress) {
  while (progress.op < tops_op_count()) {
    const pid_t worker = fork();
    if (worker == 0) return work(settings, progress), std::exit(0);
    int status = 0;
    if (worker < 0 || waitpid(worker, &status, 0) != worker) throw std::runtime_error("cannot run a worker");
    if (status == 0) return;
    if (progress.op == tops_op_count()) throw std::runtime_error("the worker failed as it ended");
    const bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF;
    report(settings, progress, hung ? "it hangs" : "it crashed, with status " + std::to_string(status));
    ++progress.cases_done;
  }
}

void print(const char* pass, const Fates& fates) {
  std::printf("%-8s %s refused, %s right, %s accepted but not judged\n", pass,
              std::to_string(fates.refused).c_str(), std::to_string(fates.judged).c_str(),
              std::to_string(fates.unjudged).c_str());
}

int run() {
  const Settings settings;
  if (settings.op != nullptr) client::find_op(settings.op);
  // A worker that dies flushes nothing.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  Progress& progress = *new (shared) Progress;
  supervise(settings, progress);
  print("infer", progress.score.infer);
  print("forward", progress.score.forward);
  print("backward", progress.score.backward);
  std::printf("%s commands or tensors refused, %d failures\n", std::to_string(progress.score.unmade).c_str(),
              progress.failures);
  return progress.failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace tops::conformance

int main() try { return tops::conformance::run(); } catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}

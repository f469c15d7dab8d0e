#include "backends/linalg/batch.h"

#include "layout/broadcast.h"
#include "ops/linalg/geometry/matrices.h"

namespace tops::blas {
namespace {

bool is_system(Method method) { return method == Method::Solve || method == Method::SolveTriangular; }

// The inputs and then the outputs, each ending in a matrix's two axes.
View operand_view(Call call, Method method, int operand) {
  const tops_operand& x =
      operand < call->input_count ? *call.input(operand) : *call.output(operand - call->input_count);
  if (is_system(method))
    return operand == 0 ? LinearSystem(call).coefficients(x) : LinearSystem(call).columns(x);
  View view(x);
  while (view.shape.rank() < call.input(0)->rank) view.insert(view.shape.rank());
  return view;
}

// It counts its work as it goes, so it has cache lines of its own.
class alignas(64) Worker {
 public:
  Worker(const Batch& batch, const Tier& tier, Job* job, int64_t threads, Scratch& scratch)
      : batch_(&batch), job_(job), context_{batch.call, &tier, threads, nullptr, 0, nullptr} {
    context_.bytes_per_thread = kOwnBytes + round_up(job->panel_bytes, 64);
    context_.memory = scratch.take<std::byte>(threads * context_.bytes_per_thread + job->workspace_bytes);
    context_.workspace = context_.memory + threads * context_.bytes_per_thread;
  }

  // False if there was no memory. A cancelled call returns early.
  bool run(cpu::Range matrices, int thread) {
    context_.worker = thread;
    const Context::Scope scope(context_);
    if (!scope.is_entered()) return false;
    try {
      run_in_scope(matrices);
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the host knows
    }
    return true;
  }

 private:
  void run_in_scope(cpu::Range matrices) {
    const LoopNest& nest = batch_->nest;
    const int inner = nest.rank() - 1;
    Batch::Run run = {};
    for (int i = 0; i < nest.operand_count(); ++i) run.step[i] = nest.stride(i, inner);
    for (int64_t n = matrices.first; n < matrices.end();) {
      std::copy_n(nest.offsets(n).begin(), nest.operand_count(), run.at.begin());
      const int64_t end = std::min(matrices.end(), round_up(n + 1, nest.extent(inner)));
      for (; n < end; n += run.count) {
        run.count = std::min(job_->group_size, end - n);
        const uint64_t done = job_->group_size > 1 ? job_->run_group(context_, run) : 0;
        for (int64_t lane = 0; lane < run.count; ++lane) {
          if (((done >> lane) & 1) == 0 && !factorise(run.at)) batch_->fill_with_nan(run.at);
          for (int i = 0; i < Batch::kMaxOperands; ++i) run.at[i] += run.step[i];
        }
      }
    }
  }

  bool factorise(const Batch::Offsets& at) try { return job_->run(context_, at); } catch (const Abandoned&) {
    return false;
  }

  const Batch* batch_;
  Job* job_;
  Context context_;
};

}  // namespace

Batch::Batch(Call given, Method method)
    : call(given), nest(batch_of(operand_view(given, method, given->input_count).shape)) {
  for (int operand = 0; operand < call->input_count + call->output_count; ++operand) {
    View x = operand_view(call, method, operand);
    matrices_.at(operand) = {address_of(*x.operand()), rows_of(x.shape), x.shape.back(),
                             rows_of(x.shape) > 1 ? rows_of(x.strides) : 1,
                             x.shape.back() > 1 ? x.strides.back() : 1};
    nest.add_operand(batch_of(broadcast_strides(*x.operand(), nest.rank() + 2)));
  }
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    if (nest.stride(0, axis) == 0) nest.move_axis(axis, nest.rank() - 1);
  }
  nest.merge();
  nest.pad_to(1);
}

void Batch::fill_with_nan(const Offsets& at) const {
  for (int slot = 0; slot < call->output_count; ++slot) {
    const auto fill_as = [&]<class T>(T /*type*/) {
      constexpr auto kNan = std::numeric_limits<Real<T>>::quiet_NaN();
      fill(matrix<T>(call->input_count + slot, at), number<T>(kNan, kNan));
    };
    const tops_dtype type = call.output(slot)->dtype;
    if (is_complex(type)) {
      type == TOPS_COMPLEX64 ? fill_as(Complex<float>{}) : fill_as(Complex<double>{});
    } else {
      type == TOPS_FLOAT32 ? fill_as(0.0F) : fill_as(0.0);
    }
  }
}

void run_batch(const Batch& batch, const Tier& tier, MakeJob make) {
  const Call call = batch.call;
  const int64_t count = batch.nest.count();
  Scratch scratch(call);
  Job* const first = make(batch, scratch);
  const double terms = first->terms * static_cast<double>(count);
  const auto threads = static_cast<int64_t>(std::clamp<double>(4 * terms / kSharedTerms, 1, call->threads));
  // A thread for each matrix is the faster, where there are enough and their memory is no burden.
  constexpr double kHeavy = 1 << 26;
  const bool is_even =
      count >= threads && (first->terms < kHeavy || count % threads == 0 || count > 4 * threads);
  const bool is_light = (threads - 1) * scratch.bytes() <= cpu::kScratchBudget || count > 8 * threads;
  const int64_t team = (is_even && is_light) || first->terms < kSharedTerms ? std::min(threads, count) : 1;
  cpu::List<Worker> workers = cpu::reserved_list<Worker>(call, team);
  for (int64_t i = 0; i < team; ++i)
    workers.emplace_back(batch, tier, i == 0 ? first : make(batch, scratch), team == 1 ? threads : 1,
                         scratch);
  if (call.is_preparing()) return;

  const auto per_task = static_cast<int64_t>(std::min(4 * kSharedTerms, terms / (4.0 * team)) / first->terms);
  const cpu::Split tasks = {count, round_up(std::max<int64_t>(per_task, 1), first->group_size)};
  std::atomic<int64_t> next = 0;
  std::atomic<bool> has_memory = true;
  // A team of one runs outside any task, and so may start loops of its own.
  call.parallel_for(team, [&](int64_t own, int32_t thread) {
    for (int64_t task = next++; task < tasks.count() && has_memory; task = next++) {
      if (call.should_stop(thread, static_cast<double>(task) / static_cast<double>(tasks.count()))) return;
      if (!workers[own].run(tasks[task], thread)) has_memory = false;
    }
  });
  if (!has_memory) fail(TOPS_ERROR_MEMORY, "there is no room for a thread's state");
}

}  // namespace tops::blas

// The checks of a forward pass.
#include <algorithm>
#include <utility>

#include "conformance/residuals.h"
#include "conformance/session.h"

namespace tops::conformance {
namespace {

bool is_dynamic(const Session& session) { return (session.info().flags & TOPS_OP_DYNAMIC_SHAPE) != 0; }

std::vector<tops_dtype> types_given(const Problem& problem) {
  std::vector<tops_dtype> types;
  for (const Array& input : problem.inputs) {
    if (input && !input.is_scalar) types.push_back(input.dtype);
  }
  return types;
}

Judges judges_for(const Exacts& outputs, double ulps) {
  Judges judges;
  for (const Exact& output : outputs) judges.emplace_back(std::in_place, output, ulps + summing_ulps(output));
  return judges;
}

class ForwardCheck {
 public:
  ForwardCheck(Session& session, const Exacts& outputs)
      : session_(session), problem_(session.problem()), outputs_(outputs), call_(forward_call(problem_)) {
    for (size_t slot = 0; slot < outputs.size() && !is_dynamic(session); ++slot) {
      const uint64_t in_place = tops_op_output(session.op(), static_cast<int32_t>(slot))->in_place;
      call_.results[slot].start = {outputs[slot].dtype, outputs[slot].shape};
      call_.results[slot].over = overwritable(call_.inputs, in_place, outputs[slot], session.random());
    }
  }

  void run() {
    if (!is_dynamic(session_) && !problem_.output) session_.record("inference", inference_fault());
    const auto* selection = dynamic_cast<const Selection*>(&session_.reference());
    if (selection != nullptr) {
      select_on_each_backend(*selection);
    } else {
      judges_.push_back(judges_for(outputs_, session_.info().forward_ulps));
    }
    contiguous_ = session_.expect_in_placements("forward", call_, judges_);
    for (const Batch& batch : problem_.batches) leave_rows_out(batch);
    if (const auto* judged = dynamic_cast<const ResidualReference*>(&session_.reference()))
      check_residuals(judged->residual_test(problem_, session_.info().forward_ulps));
  }

 private:
  void check_residuals(const ResidualReference::Test& find_fault) {
    for (const Placement* placement : {placements().data(), &session_.any_placement(call_)}) {
      session_.expect("the residuals", call_, *placement,
                      [&](const Arrays& results, size_t) { return find_fault(results); });
    }
  }

  std::string inference_fault() const {
    client::Tensors inputs;
    for (const Array& input : problem_.inputs)
      inputs.push_back(input ? placeholder(input) : client::Tensor());
    try {
      const client::Tensors inferred = command_for(problem_).infer(inputs);
      for (size_t slot = 0; slot < outputs_.size(); ++slot) {
        const Array form{inferred[slot].dtype(), inferred[slot].shape()};
        if (form.dtype == outputs_[slot].dtype && form.shape == outputs_[slot].shape) continue;
        return "it gives " + to_text(form) + ", not " + to_text(call_.results[slot].start);
      }
    } catch (const client::Error& error) {
      return std::string("it was refused: ") + error.what();
    }
    return "";
  }

  // Each backend's own source is held to its bound, and then stands as the truth for that backend.
  void select_on_each_backend(const Selection& selection) {
    const Problem source = selection.source(problem_);
    const Exacts exact = session_.allow_flushing(selection.source_forward(source));
    const Call call = forward_call(source);
    Judges judges = judges_for(exact, tops_op_describe(client::built_in_op(source.op))->forward_ulps);
    selected_.resize(session_.targets().size());
    session_.expect(
        std::string("its ") + source.op, call, placements()[0], [&](const Arrays& results, size_t i) {
          std::string fault = inspect(call, results, judges);
          if (!fault.empty()) return fault;
          const Array& matrix = results[0];
          selected_[i] =
              selection.select(problem_, from_bits(matrix.dtype, matrix.shape, matrix.bits).values);
          return fault;
        });
    for (const Exacts& selected : selected_) judges_.push_back(judges_for(selected, 0));
  }

  // Dropping the first row moves every other to a new position in its vector and its tile. The last row alone
  // takes the path for a small batch.
  void leave_rows_out(const Batch& batch) {
    int64_t rows = 0;
    for (size_t slot = 0; slot < problem_.inputs.size(); ++slot) {
      if (has_bit(batch.inputs, slot)) rows = problem_.inputs[slot].shape[batch.input_axis];
    }
    if (rows <= 1 || session_.targets()[0].is_vendor) return;
    keep_rows(batch, 1, rows);
    keep_rows(batch, rows - 1, rows);
  }

  void keep_rows(const Batch& batch, int64_t start, int64_t stop) {
    Problem part = problem_;
    for (size_t slot = 0; slot < part.inputs.size(); ++slot) {
      if (has_bit(batch.inputs, slot))
        part.inputs[slot] = slice(part.inputs[slot], batch.input_axis, start, stop);
    }
    const Call call = forward_call(part);
    const std::string what = "rows from " + std::to_string(start) + " along output axis " +
                             std::to_string(batch.output_axis) + " alone";
    session_.expect(what, call, placements()[0], [&](const Arrays& results, size_t target) {
      Arrays kept;
      for (const Array& whole : contiguous_[target])
        kept.push_back(slice(whole, batch.output_axis, start, stop));
      return compare_bits(call, results, kept, "in the whole batch");
    });
  }

  Session& session_;
  const Problem& problem_;
  const Exacts& outputs_;
  Call call_;
  std::vector<Arrays> contiguous_;  // each backend's results in the first placement
  std::vector<Exacts> selected_;    // for a Selection, the outputs that each backend must give
  std::vector<Judges> judges_;      // of those, or else of `outputs_`
};

}  // namespace

Exacts check_forward(Session& session) {
  if (session.skip_for(types_given(session.problem()))) return {};
  Exacts outputs;
  try {
    outputs = session.allow_flushing(session.reference().forward(session.problem()));
  } catch (const Refusal& refusal) {
    session.expect_refusal(std::string("where ") + refusal.reason, forward_call(session.problem()));
    return {};
  }
  std::vector<tops_dtype> types;
  for (const Exact& output : outputs) types.push_back(output.dtype);
  if (session.skip_for(types)) return {};
  ForwardCheck(session, outputs).run();
  return outputs;
}

}  // namespace tops::conformance

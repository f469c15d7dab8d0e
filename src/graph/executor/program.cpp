#include "graph/executor/program.h"

#include "graph/passes/channels_last.h"
#include "graph/passes/coalesce.h"
#include "graph/passes/fusion.h"
#include "graph/passes/products.h"
#include "graph/passes/schedule.h"

namespace tops::graph {

Program::Program(Recording recording, tops_stream& stream, const tops_compile_options& options)
    : shapes(recording), r(std::move(recording)) {
  if (stream.graph() != nullptr)
    fail(TOPS_ERROR_ARGUMENT, "a graph's stream only records, so no plan can run on it");
  if (&stream.device() != r.device)
    fail(TOPS_ERROR_DEVICE, "the graph is on ", r.device->name, " but the stream is on ",
         stream.device().name);
  constexpr uint32_t kKnownTrades =
      TOPS_TRADE_FOLD_BATCH_NORM | TOPS_TRADE_WINOGRAD | TOPS_TRADE_BFLOAT16 | TOPS_TRADE_INT8;
  if (const uint32_t unknown = options.trades & ~kKnownTrades; unknown != 0) {
    fail(TOPS_ERROR_UNSUPPORTED, "trades is ", options.trades, ", of which the bits ", unknown,
         " are no tops_trade that this version of the library knows");
  }
  apply_passes(stream, options);
  aliases = r.aliases();
  cut_into_segments();
  assign_blocks();
  const auto commits = [&](const Node& node) {
    return std::ranges::any_of(node.writes,
                               [&](Id value) { return value != kNoId && !r.is_intermediate(value); });
  };
  first_commit = std::ranges::find_if(steps(), commits) - steps().begin();
}

void Program::apply_passes(tops_stream& stream, const tops_compile_options& options) {
  const ViewRules views = view_rules(r);
  drop_past(r);
  prune(r);
  check_past_results(r);
  coalesce_versions(r, shapes);
  if (options.no_fusion == 0) {
    folding.take_from(r, stream);
    absorb_permutations(r, views);
    choose_channels_last(r, views);
    fuse_chains(r, stream);
    fuse_epilogues(r, stream, options.trades);
    join_products(r, stream, options.trades);
    mark_stacks(r, stream, options.trades);
  }
  if (options.trades != 0) offer_trades(r, stream, options.trades);
  hoist_writes(r);
  mark_shareable_copies(r);
}

void Program::cut_into_segments() {
  segments.emplace_back();
  for (size_t at = 0; at < steps().size(); ++at) {
    segments.back().end = at + 1;
    if (steps()[at].is_dynamic()) segments.push_back({at + 1, at + 1});
  }
}

void Program::assign_blocks() {
  blocks.assign(r.buffers.size(), kArena);
  for (const auto* ports : {&r.inputs, &r.outputs}) {
    for (const Port& port : *ports) {
      if (r.buffer_of(port.value) != kNoId) blocks[r.buffer_of(port.value)] = block_count;
      ++block_count;
    }
  }
  // Backwards, so that the first use that is met is the last.
  std::vector<Segment*> last_users(r.buffers.size());
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    for (size_t at = segment->end; at-- > segment->first;) {
      const Node& step = steps()[at];
      for (const auto* entries : {&step.reads, &step.writes}) {
        r.for_each_buffer(*entries, [&](Id, Id buffer) {
          if (last_users[buffer] == nullptr) last_users[buffer] = &*segment;
        });
      }
      r.for_each_buffer(step.writes, [&](Id value, Id buffer) {
        if (!r.is_defined_by_write(value)) return;
        Block& block = blocks[buffer];
        if (block == kArena && (step.is_dynamic() || last_users[buffer] != &*segment))
          last_users[buffer]->last_uses.push_back(block = block_count++);
        if (block == kArena || step.is_dynamic()) return;
        segment->results.push_back(
            {block, output_of(block) >= 0 ? r.outputs[output_of(block)].value : value});
      });
    }
  }
}

}  // namespace tops::graph

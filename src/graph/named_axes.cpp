// The part of a graph that names axes, inputs and outputs, and makes sizes.
#include "base/names.h"
#include "graph/graph.h"
#include "layout/axes.h"
#include "platform/locks.h"

using namespace tops;
using namespace tops::graph;

void tops_graph::name_axis(const tops_tensor& symbol, int64_t axis, std::string_view name) {
  const ForkDelayingLock lock(mutex_);
  if (!symbol.is_symbol) fail(TOPS_ERROR_ARGUMENT, "only a symbol's axis can be named");
  check_usable(symbol, "the symbol");
  const Id id = value_of(&symbol);
  Value& value = recording_.values[id];
  if (value.is_scalar_input && (symbol.dtype != TOPS_INT64 || axis != 0))
    fail(TOPS_ERROR_ARGUMENT, "a scalar can be named only if it is int64, and with axis 0");
  const bool is_input = value.is_scalar_input || (recording_.is_in(Buffer::Kind::Input, id) &&
                                                  recording_.buffers[value.buffer].whole == id);
  if (is_input && !value.varies && value.is_used)
    fail(TOPS_ERROR_ARGUMENT, "the input is in use already; name its axis ", quoted(name), " before that");
  const int along = value.is_scalar_input ? 0 : resolve_axis(axis, symbol.own_shape);
  recording_.sizes.name_axis(name, {id, along}, recording_.nodes.size());
  try {
    recording_.check_axis(recording_.sizes.axes().back(), recording_);
  } catch (...) {
    recording_.sizes.drop_last_axis();
    throw;
  }
  value.varies = value.varies || is_input;
}

int64_t tops_graph::size(std::string_view expression) {
  const ForkDelayingLock lock(mutex_);
  return recording_.sizes.token_for(expression);
}

void tops_graph::set_example_extent(int64_t extent) {
  if (extent < 0) fail(TOPS_ERROR_ARGUMENT, "the example extent is ", extent, ", but must be 0 or more");
  const ForkDelayingLock lock(mutex_);
  example_extent_ = extent;
}

void tops_graph::name_port(Ports ports, int32_t index, std::string_view name) {
  const ForkDelayingLock lock(mutex_);
  std::vector<Port>& list = recording_.*ports;
  const char* noun = ports == &Recording::inputs ? "input" : "output";
  if (index < 0 || index >= std::ssize(list))
    fail(TOPS_ERROR_ARGUMENT, "there is no ", noun, " ", index, ": the graph has ", list.size());
  list[index].name = name;
}

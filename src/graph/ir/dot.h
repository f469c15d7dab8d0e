// A plan's steps in Graphviz's language.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

std::string to_dot(const Recording& program, int64_t peak_bytes);

}  // namespace tops::graph

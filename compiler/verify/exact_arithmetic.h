#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// The graph with the interpreter's arithmetic spelled out: each float32 operation and each sum is
// done in float64, and rounded once. Compiled, it shares no polynomial, no algorithm and no
// flushing with a library, and runs hundreds of times as fast as the interpreter.
Graph WithExactArithmetic(Graph graph);

// With each value multiplied by this before it is quantised. Nothing if the graph quantises none.
std::optional<Graph> WithNudgedQuantization(Graph graph, double factor);

}  // namespace hone

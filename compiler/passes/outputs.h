#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Gives each output, and each other exit, a copying stage of its own, and records its shape in its
// port. The tensors behind the outputs are then free to change their layouts.
void AddOutputCopies(Graph& graph);

// Undoes the copies that move nothing, where the stage behind can write to the output itself.
void ElideOutputCopies(Graph& graph);

}  // namespace hone

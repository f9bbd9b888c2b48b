#pragma once

#include "compiler/cpu/target.h"
#include "costmodel/cost_model.h"

namespace hone {

// A model whose foundation ships in the program. `bench/search/run pretrain` makes that anew.
CostModel PretrainedModel();

// Whether the foundation's untimed picks can be trusted with this target's register file. Elsewhere
// it still steers a search, whose timings correct it.
bool PretrainingCovers(const Target& target);

}  // namespace hone

#pragma once

#include "compiler/kernel/target.h"
#include "costmodel/cost_model.h"

namespace hone {

// A model whose foundation ships in the program. `bench/search/run pretrain` makes that anew.
CostModel PretrainedModel();

// Whether the foundation has learnt from register files like this target's. Elsewhere it still
// steers a search, whose timings correct it, but it is no judge of schedules that nobody times.
bool PretrainingCovers(const Target& target);

}  // namespace hone

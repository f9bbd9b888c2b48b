#pragma once

#include <span>

#include "compiler/library/compiled_task.h"
#include "compiler/model.h"

namespace hone {

// Where a large table is both gathered from and packed for a product, as tied embeddings are, makes
// the gathers read the packed copy. The library then holds only that.
void ShareTiedWeights(const Model& model, const Backend& backend, std::span<CompiledTask> tasks);

}  // namespace hone

#pragma once

#include "cli/terminal/output.h"
#include "hone/v1/precision.pb.h"

namespace hone {

// Each layer's precision, and the error that was measured. Nothing for a model as it is.
void PrintMix(const v1::PrecisionMix& mix);
// The fields error, max_error and layers. The first two are null without a bound.
void AddMixFields(const v1::PrecisionMix& mix, Json& object);

}  // namespace hone

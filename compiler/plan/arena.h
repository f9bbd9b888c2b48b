#pragma once

#include "hone/v1/plan.pb.h"

namespace hone {

// Sets the offsets of a plan's arena buffers, and the arena's size. Buffers share memory unless
// some call finds both live.
void PlaceInArena(v1::Plan& plan);

}  // namespace hone

#pragma once

#include <vector>

#include "hone/v1/plan.pb.h"

namespace hone {

// The first and the last call during which a buffer must keep its contents.
struct Lifetime {
  int first = 0;
  int last = -1;
};

// By buffer. Only those of the arena mean anything.
std::vector<Lifetime> LifetimesOf(const v1::Plan& plan);

// Sets the offsets of a plan's arena buffers, and the arena's size. Buffers share memory unless
// their lifetimes overlap.
void PlaceInArena(v1::Plan& plan);

}  // namespace hone

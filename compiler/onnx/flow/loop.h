#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/onnx/builder.h"

namespace hone::onnx {

// What one round of a loop gives.
struct Round {
  std::vector<Array> carried;   // into the next round, whose shapes may differ
  std::vector<Array> appended;  // to those of the earlier rounds, along the first axis
  Index goes_on = 1;            // if it is above 0
};

struct LoopSpec {
  std::optional<Index> trips;  // at most
  Index starts = 1;            // if it is above 0
  std::vector<Array> initial;  // of the carried tensors
  Index likely_trips = 16;     // for tuning, where the rounds decide when it ends
};

struct LoopResult {
  std::vector<Array> carried;
  std::vector<Array> appended;
  Index rounds;
};

using LoopBody = std::function<Round(const Index& counter, const std::vector<Array>& carried)>;

// A loop that the library runs. It may call `body` several times, until the carried shapes settle.
LoopResult RunTimeLoop(Builder& builder, LoopSpec spec, const LoopBody& body);

}  // namespace hone::onnx

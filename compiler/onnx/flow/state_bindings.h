#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/file/messages.h"
#include "compiler/onnx/import.h"

namespace hone::onnx {

// An input, and the output that a context keeps for it.
struct StateBinding {
  std::string input;
  std::string output;
  // If a node can update it in place: the name of that node's result, and the axis of the new rows.
  std::string updated;
  int64_t axis = 0;  // may count from the end
  bool grows = false;
};

// What --state says, in the order of the inputs.
std::vector<StateBinding> BindStates(const GraphProto& graph,
                                     const std::vector<std::string>& flags);

// Values for --state, for the inputs and outputs that look alike and are named as state is.
std::vector<std::string> SuggestStates(const OnnxSummary& summary);

}  // namespace hone::onnx

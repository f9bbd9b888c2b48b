#pragma once

#include <exception>
#include <functional>

#include "compiler/onnx/node.h"

namespace hone::onnx {

// Thrown by Branch, once it has undone its work, if the two sides' results cannot be one tensor.
struct RanksDiffer : std::exception {};

enum class Ranks : uint8_t {
  kMustAgree,
  kTakeHigher,  // the other result is reshaped to it
};

// Calls `lower` with the condition above 0 and with it not, and gives the results of the side that
// a run takes. A side that is not a valid model is an error of the runs that would take it.
Values Branch(Builder& builder, const Index& condition, const std::function<Values()>& lower,
              Ranks ranks = Ranks::kMustAgree);

}  // namespace hone::onnx

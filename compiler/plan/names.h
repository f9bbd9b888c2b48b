// The user's own names in a plan.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/v1/plan.pb.h"

namespace hone {

struct TaskNames {
  std::string operators;           // such as "Conv+Relu"
  std::vector<std::string> nodes;  // of its calls in turn; in a huge model, only the first
  // How many of its calls are in each module of the model, such as "/encoder/layer.*/attention".
  std::map<std::string, int> modules;
};

// By task.
std::vector<TaskNames> NamesOfTasks(const v1::Plan& plan);

// That of its principal node, or else of the tensor that it computes.
const std::string& NameOf(const v1::Plan::Call& call);

// Timing needs no names, and workers have no business with them.
v1::Plan WithoutNames(v1::Plan plan);

}  // namespace hone

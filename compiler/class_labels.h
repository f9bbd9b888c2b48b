#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace hone {

// What a tensor of numbers stands for, where the model has strings or a ZipMap's dictionaries.
struct ClassLabels {
  using Strings = std::vector<std::string>;

  std::variant<Strings, std::vector<int64_t>> names;
  // If so, they name the tensor's columns. Otherwise its elements are positions among them.
  bool is_zipmap = false;

  friend bool operator==(const ClassLabels&, const ClassLabels&) = default;
};

// By the name of an output. They are no part of a plan, so they never reach a worker.
using OutputLabels = std::map<std::string, ClassLabels>;

}  // namespace hone

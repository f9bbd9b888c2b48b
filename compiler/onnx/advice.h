#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/import.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {

// Why an import failed, in terms that outlast it.
struct Obstacle {
  Refusal refusal;
  std::vector<std::string> sizes;  // the names, for --dim, of those to bind
  std::vector<std::string> cut;    // for --outputs, to stop before it
};

// Imports the model with these options. Nothing if that works.
using ImportAttempt = std::function<std::optional<Obstacle>(const ImportOptions&)>;

// Lines that give flags with which the model does import, as they were tried. Empty if none was
// found.
std::string AdviceFor(const Obstacle& obstacle, const ImportOptions& options,
                      const ImportAttempt& attempt);

}  // namespace hone::onnx

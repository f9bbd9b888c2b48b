#pragma once

#include <functional>
#include <string_view>

namespace hone {

// Receives the printed IR after each stage of compilation. `stage` is safe as a file name.
// May be empty, and then nothing is printed.
using IrDump = std::function<void(std::string_view level, std::string_view text)>;

}  // namespace hone

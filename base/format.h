#pragma once

#include <cstdint>
#include <string>

namespace hone {

// Three significant digits and a unit: "1.25 ms", "98.3 MB".
std::string FormatSeconds(double seconds);
std::string FormatBytes(double bytes);
// "1 trial", "2 trials".
std::string Counted(int64_t count, const std::string& noun);

}  // namespace hone

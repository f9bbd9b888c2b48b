#include "base/format.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace hone {
namespace {

// Each unit is a thousand of the one before.
std::string WithUnit(double amount, std::span<const char* const> units) {
  size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.size(); ++unit) amount /= 1000;
  const int decimals = amount < 9.995 ? 2 : (amount < 99.95 ? 1 : 0);
  return absl::StrFormat("%.*f %s", decimals, amount, units[unit]);
}

}  // namespace

std::string FormatSeconds(double seconds) {
  constexpr const char* kUnits[] = {"us", "ms", "s"};
  return WithUnit(seconds * 1e6, kUnits);
}

std::string FormatBytes(double bytes) {
  constexpr const char* kUnits[] = {"kB", "MB", "GB", "TB"};
  return bytes < 1000 ? absl::StrFormat("%.0f B", bytes) : WithUnit(bytes / 1000, kUnits);
}

std::string Counted(int64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace hone

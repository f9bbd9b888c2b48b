#include "compiler/onnx/advice.h"

#include "absl/strings/str_join.h"

namespace hone::onnx {
namespace {

constexpr int kMaxAttempts = 24;
constexpr int kMaxRankToTry = 5;

// Options, and the flags that they add to the user's.
struct Remedy {
  ImportOptions options;
  std::string flags;
};

std::vector<Remedy> RemediesFor(const Obstacle& obstacle, const Remedy& base) {
  const Refusal& refusal = obstacle.refusal;
  std::vector<Remedy> remedies;
  if (!obstacle.sizes.empty()) {
    std::vector<int64_t> values = {128, 224, 1, 32, 512, 3, 2};
    if (refusal.only_value) values = {*refusal.only_value};
    const auto given = base.options.dims.find(obstacle.sizes[0]);
    if (!refusal.only_value && given != base.options.dims.end() && !IsOpen(given->second)) {
      values.insert(values.begin(), given->second.max);
    }
    for (const int64_t value : values) {
      Remedy& remedy = remedies.emplace_back(base);
      for (const std::string& name : obstacle.sizes) {
        remedy.options.dims[name] = {value, value};
        remedy.options.typical.erase(name);
        remedy.flags += " --dim " + ShellWord(Join({name, "=", value}));
      }
    }
  }
  for (const int64_t value : {1, 0}) {
    if (refusal.input_to_fix.empty()) break;
    Remedy& remedy = remedies.emplace_back(base);
    remedy.options.constants[refusal.input_to_fix] = {
        DType::kInt64, {}, Bytes::Copy(&value, sizeof value)};
    remedy.flags += " --constant " + ShellWord(Join({refusal.input_to_fix, "=", value}));
  }
  for (int rank = 1; !refusal.input_to_shape.empty() && rank <= kMaxRankToTry; ++rank) {
    Remedy& remedy = remedies.emplace_back(base);
    remedy.options.shapes[refusal.input_to_shape].assign(rank, {1, kOpenSize});
    remedy.flags +=
        " --shape " + ShellWord(Join({refusal.input_to_shape, "=",
                                      absl::StrJoin(std::vector<std::string>(rank, "1.."), "x")}));
  }
  return remedies;
}

std::optional<std::string> FindFlags(const Obstacle& obstacle, const Remedy& base,
                                     const ImportAttempt& attempt, int& attempts) {
  for (const Remedy& remedy : RemediesFor(obstacle, base)) {
    if (attempts-- <= 0) break;
    const std::optional<Obstacle> next = attempt(remedy.options);
    if (!next) return remedy.flags;
    if (auto flags = FindFlags(*next, remedy, attempt, attempts)) return flags;
  }
  return std::nullopt;
}

}  // namespace

std::string AdviceFor(const Obstacle& obstacle, const ImportOptions& options,
                      const ImportAttempt& attempt) {
  int attempts = kMaxAttempts;
  if (const auto flags = FindFlags(obstacle, {options}, attempt, attempts)) {
    return "\ngive the values that you need, for example:" + *flags;
  }
  if (obstacle.cut.empty()) return "";
  Remedy cut{options, " --outputs " + ShellWord(absl::StrJoin(obstacle.cut, ","))};
  cut.options.outputs = {absl::StrJoin(obstacle.cut, ",")};
  attempts = kMaxAttempts;
  const std::optional<Obstacle> next = attempt(cut.options);
  const auto flags = next ? FindFlags(*next, cut, attempt, attempts) : cut.flags;
  return flags ? "\nto compile the part before, add:" + *flags : "";
}

}  // namespace hone::onnx

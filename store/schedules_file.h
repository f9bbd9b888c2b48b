#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backend.h"
#include "hone/v1/plan.pb.h"
#include "hone/v1/trial.pb.h"
#include "hone/v1/tuning.pb.h"

namespace hone {

// Text to commit beside a model. With it, any machine builds the same library, without a cache.
std::string SchedulesText(const v1::TuneSummary& summary, const v1::Device& device);

class SchedulesFile {
 public:
  // Errors name the file and the line.
  static absl::StatusOr<SchedulesFile> Read(const std::filesystem::path& path);

  // What the schedules were tuned for.
  const v1::Device& device() const { return device_; }

  // The precisions that it records. InvalidArgument if their error holds for another model.
  absl::StatusOr<v1::PrecisionMix> MixFor(const std::string& model_hash) const;
  // By task: the file's schedule, validated, or the default where the file has none. A schedule
  // from another version of the code generator counts as predicted.
  absl::StatusOr<std::vector<v1::Choice>> ChoicesFor(const v1::Plan& plan) const;

 private:
  struct Entry {
    v1::Choice choice;
    int line = 0;
  };

  absl::Status ReadLine(const std::string& text, int line);

  std::string name_;
  v1::Device device_;
  v1::PrecisionMix mix_;
  std::shared_ptr<const Backend> backend_;
  std::map<std::string, Entry> entries_;  // by subgraph key
};

}  // namespace hone

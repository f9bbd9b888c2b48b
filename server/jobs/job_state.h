#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "base/log.h"
#include "hone/v1/fleet.pb.h"

namespace hone {

inline bool IsFinished(v1::Job::State state) { return state >= v1::Job::STATE_SUCCEEDED; }

// "tuning" for the enumerator's name "STATE_TUNING".
inline std::string StateWord(const std::string& name) {
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
}
inline std::string StateWord(v1::Job::State state) { return StateWord(v1::Job::State_Name(state)); }
inline std::string StateWord(v1::WorkerStatus::State state) {
  return StateWord(v1::WorkerStatus::State_Name(state));
}

// The error, or what it waits for; empty if neither.
template <typename JobOrRun>
std::string Obstacle(const JobOrRun& part) {
  if (part.has_error()) return part.error().message();
  return part.waiting_for().empty() ? "" : "waiting for " + part.waiting_for();
}

inline v1::Job::Error ToJobError(const absl::Status& status) {
  v1::Job::Error error;
  error.set_code(status.raw_code());
  error.set_message(MessageOf(status));
  return error;
}

inline absl::Status FromJobError(const v1::Job::Error& error) {
  return {static_cast<absl::StatusCode>(error.code()), error.message()};
}

// The class's run; the only run if the name is empty.
absl::StatusOr<int> FindRun(const v1::Job& job, const std::string& device_class);

absl::Status CheckHasLibrary(const v1::Job& job, const v1::Job::Run& run);

// Makes the job's state, error and waiting_for follow from its runs'.
void Summarize(v1::Job& job);

void AddRuns(v1::Job& job, const std::vector<std::string>& classes);

// Ends a run, or a job and all its runs, unless it has finished: as cancelled, or else as failed.
void End(v1::Job::Run& run, const absl::Status& cause);
void End(v1::Job& job, const absl::Status& cause);

// Checks all that can be checked without the files, and fills in the defaults.
absl::Status NormalizeSpec(v1::JobSpec& spec);

}  // namespace hone

#pragma once

#include <string>

#include "cli/terminal/output.h"
#include "server/client/client.h"

namespace hone {

// What `hone tune --server` and `hone jobs` share.

// A run's fields are those of `hone tune --json`, under "devices".
Json JobJson(const v1::Job& job);
// The job's error, or what it waits for, or how far it is.
std::string JobDetail(const v1::Job& job);
void PrintJob(const v1::Job& job);

// Shows progress on standard error until the job has finished.
absl::StatusOr<v1::Job> FollowJob(FleetClient& client, const std::string& id);
// The error of a job that has failed or was cancelled.
absl::Status OutcomeOf(const v1::Job& job);

// InvalidArgument if several classes would share one path.
absl::Status CheckPathPattern(const std::string& pattern, size_t classes);
// With the class's name in place of "{device}".
std::string PathFor(const std::string& pattern, const std::string& device_class);
// Downloads the library of each run that has one, and reports on the whole job.
absl::Status FetchAndReport(FleetClient& client, const v1::Job& job, const std::string& pattern,
                            bool json);

}  // namespace hone

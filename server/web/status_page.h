#pragma once

#include <string>

#include "server/fleet.h"

namespace hone {

// Its links are relative, so it also works under a proxy's prefix.
struct StatusPage {
  std::string html;
  bool is_live = false;  // what it shows may change at any moment
};

// The devices and the newest jobs or, given a job's id, those before it.
absl::StatusOr<StatusPage> OverviewPage(Fleet& fleet, const std::string& before);

// One job, with the report of the named class, or else of the first that has one.
absl::StatusOr<StatusPage> JobPage(Fleet& fleet, const std::string& id,
                                   const std::string& device_class);

}  // namespace hone

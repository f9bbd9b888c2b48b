#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// The devices of one class, as one run of the tuning loop sees them. The loop calls it from one
// thread.
class Measurer {
 public:
  virtual ~Measurer() = default;

  virtual const v1::Device& device() const = 0;

  // How many requests are worth having outstanding now. At least 1.
  virtual int Capacity() = 0;

  // Returns at once. Each request gets one result, in any order.
  virtual void Submit(v1::MeasureRequest request) = 0;

  // A result, or nothing once about `patience` has passed. A failed candidate is a result, and a
  // failed worker is the measurer's to retry; an error ends the tuning.
  virtual absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration patience) = 0;

  // Drops all outstanding requests. None of them gets a result.
  virtual void CancelAll() = 0;

  // The budget spent so far. This clock may stand still while there is no device to work on.
  virtual absl::Duration Elapsed() = 0;
};

}  // namespace hone

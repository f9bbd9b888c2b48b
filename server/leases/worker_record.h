#pragma once

#include <string>

#include "absl/time/time.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// Whether a result has the form that its request asks for.
bool Answers(const v1::MeasureResult& result, const v1::MeasureRequest& request);

// The failures in a result that a faulty machine could have caused. kNothingWorked if even the
// baseline or the whole plan failed.
int CountFailures(const v1::MeasureResult& result);
inline constexpr int kNothingWorked = 1 << 30;

// How far a worker can be trusted. Three faults quarantine it; ten good results make up for one.
class WorkerRecord {
 public:
  // An error, a malformed result, or failures that another worker did not have.
  void NoteFault(std::string cause, absl::Time now) { Add(kFault, std::move(cause), now); }
  // A total failure that no other worker was there to check, and that may be the kernel's.
  void NoteDoubt(std::string cause, absl::Time now) { Add(kDoubt, std::move(cause), now); }
  void NoteSuccess();

  bool IsQuarantined(absl::Time now) const { return now < quarantined_until_; }
  const std::string& last_fault() const { return last_fault_; }

 private:
  static constexpr int kFault = 10;
  static constexpr int kDoubt = 3;
  static constexpr int kLimit = 25;

  void Add(int points, std::string cause, absl::Time now);

  int points_ = 0;
  std::string last_fault_;
  absl::Time quarantined_until_ = absl::InfinitePast();
};

}  // namespace hone

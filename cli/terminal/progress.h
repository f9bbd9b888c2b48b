#pragma once

#include <string>

#include "base/stopwatch.h"
#include "hone/v1/tuning.pb.h"

namespace hone {

// Progress on standard error: a live bar on a terminal, and a line now and then elsewhere.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Clear(); }

  // The label, if any, goes in front.
  void Show(const v1::TuneProgress& progress, const std::string& label = "");
  // Call it before printing anything else.
  void Clear();

 private:
  bool is_terminal_;
  bool is_showing_ = false;
  Stopwatch clock_;
  double next_line_seconds_ = 2;
};

}  // namespace hone

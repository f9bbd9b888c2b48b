#include "cli/terminal/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/terminal/output.h"

namespace hone {
namespace {

constexpr int kBarWidth = 16;

std::string Words(const v1::TuneProgress& progress) {
  std::string text =
      absl::StrFormat("%.0f s, %s", progress.seconds(), Counted(progress.trials(), "trial"));
  if (progress.trials_failed() > 0)
    absl::StrAppend(&text, " (", progress.trials_failed(), " failed)");
  if (progress.timing_whole_model()) return text + ", timing the whole model";
  if (progress.trials() > 0) {
    absl::StrAppend(&text, ", ", FormatSeconds(progress.default_seconds()), " -> ",
                    FormatSeconds(progress.best_seconds()));
  }
  return absl::StrCat(text, ", ", progress.subgraphs_done(), "/", progress.subgraphs(), " done");
}

bool HasLiveTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

ProgressLine::ProgressLine() : is_terminal_(HasLiveTerminal()) {}

void ProgressLine::Show(const v1::TuneProgress& progress, const std::string& label) {
  const std::string prefix = label.empty() ? "" : Printable(label) + " ";
  if (!is_terminal_) {
    const double now = clock_.Seconds();
    if (now < next_line_seconds_) return;
    next_line_seconds_ = now + std::clamp(now / 2, 5.0, 60.0);
    PrintNote(prefix + Words(progress));
    return;
  }
  std::string bar(static_cast<size_t>(std::clamp(progress.fraction(), 0.0, 1.0) * kBarWidth), '#');
  bar.resize(kBarWidth, '.');
  const std::string line = absl::StrCat(prefix, "[", bar, "] ", Words(progress));
  winsize window{};
  const bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  // A line that wraps cannot be overwritten.
  std::fprintf(stderr, "\r%.*s\033[K", has_width ? window.ws_col - 1 : 79, line.c_str());
  is_showing_ = true;
}

void ProgressLine::Clear() {
  if (std::exchange(is_showing_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace hone

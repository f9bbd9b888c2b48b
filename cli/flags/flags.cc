#include "cli/flags/flags.h"

namespace hone {

Argument JsonFlag(bool& json) {
  return Switch("--json", "Print one JSON object in place of the table", json);
}

Argument ThreadsFlag(std::optional<int64_t>& threads) {
  return Integer("--threads", "Threads to tune for or run with", 1, 1024, threads);
}

Argument TargetFlag(std::string& target) {
  return Text("--target", "NAME",
              "host (default), x86-64-v2, x86-64-v3, x86-64-v4, aarch64 or an LLVM CPU", target);
}

Argument CacheFlag(std::string& path) {
  return Text("--cache", "FILE", "The cache (default: $HONE_CACHE, or ~/.cache/hone/cache.db)",
              path);
}

void ShapeFlags::AddTo(Command& command) {
  command.arguments.insert(
      command.arguments.end(),
      {TextList("--dim", "NAME=SIZE",
                "Bind a symbolic input size, or give its range as 1..512; may be repeated", dims),
       TextList("--shape", "INPUT=AxB", "Give an input's whole shape; may be repeated", shapes),
       TextList("--outputs", "A,B", "Cut the graph at these tensors", outputs),
       TextList("--typical", "NAME=A,B", "The usual values of a size with a range, to tune for",
                typical)});
}

absl::StatusOr<ImportOptions> ShapeFlags::Parse() const {
  return ParseImportOptions(dims, shapes, outputs, typical);
}

}  // namespace hone

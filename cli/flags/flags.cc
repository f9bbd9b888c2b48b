#include "cli/flags/flags.h"

#include "base/status_macros.h"
#include "cli/samples.h"

namespace hone {

Argument JsonFlag(bool& json) {
  return Switch("--json", "Print one JSON object in place of the table", json);
}

Argument ThreadsFlag(std::optional<int64_t>& threads) {
  return Integer("--threads", "Threads to tune for or run with", 1, 1024, threads);
}

Argument TargetFlag(std::string& target) {
  return Text(
      "--target", "NAME",
      "host (default), x86-64-v2, x86-64-v3, x86-64-v4, aarch64, an LLVM CPU, cuda or opencl",
      target);
}

Argument GpuFlag(std::optional<int64_t>& gpu) {
  return Integer("--gpu", "Which of this machine's GPUs (default: 0)", 0, 1023, gpu);
}

Argument CacheFlag(std::string& path) {
  return Text("--cache", "FILE", "The cache (default: $HONE_CACHE, or ~/.cache/hone/cache.db)",
              path);
}

void ModelFlags::AddTo(Command& command) {
  command.arguments.insert(
      command.arguments.end(),
      {TextList("--dim", "NAME=SIZE",
                "Fix an input size, or bound it as 1..512 (default: any); may be repeated", dims),
       TextList("--shape", "INPUT=AxB", "Give an input's whole shape; may be repeated", shapes),
       TextList("--outputs", "A,B", "Cut the graph at these tensors", outputs),
       TextList("--constant", "INPUT=VALUE", "Replace an input by a number or a .npy file",
                constants),
       TextList("--state", "INPUT=OUTPUT",
                "Keep this output in the context as the next run's input; each may have one *",
                states),
       Text("--samples", "PATH", "Real requests: an .npz file, or a folder of them", samples),
       TextList("--typical", "NAME=A,B", "The usual values of a size with a range, to tune for",
                typical)});
}

absl::StatusOr<ImportOptions> ModelFlags::Parse() const {
  HONE_ASSIGN_OR_RETURN(ImportOptions options, ParseImportOptions(*this));
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> files, SampleFiles(samples));
  for (const std::string& file : files) {
    HONE_ASSIGN_OR_RETURN(const auto arrays, ReadSample(file));
    ImportOptions::Sample& sample = options.samples.emplace_back();
    sample.label = file;
    for (const auto& [input, array] : arrays) sample.shapes[input] = array.shape;
  }
  return options;
}

std::vector<std::string> ModelFlags::Files() const {
  std::vector<std::string> files = SampleFiles(samples).value_or(std::vector<std::string>());
  for (const std::string& binding : constants) {
    for (size_t at = binding.find('='); at != std::string::npos; at = binding.find('=', at + 1)) {
      files.push_back(binding.substr(at + 1));
    }
  }
  return files;
}

}  // namespace hone

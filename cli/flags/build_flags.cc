#include "cli/flags/build_flags.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/draft_file.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/choices.h"
#include "compiler/onnx/import.h"
#include "compiler/usable_cores.h"
#include "worker/devices/open_device.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Writes each stage's IR to a file. Thread-safe.
class IrFolder {
 public:
  IrFolder(std::string folder, bool numbered) : folder_(std::move(folder)), numbered_(numbered) {}

  IrDump Dump() {
    if (folder_.empty()) return {};
    return [this](std::string_view level, std::string_view text) {
      const std::lock_guard lock(mutex_);
      const std::string number = numbered_ ? absl::StrFormat("%02d-", count_++) : "";
      status_.Update(WriteFileAtomically(folder_ / (number + std::string(level) + ".txt"), text));
    };
  }

  const absl::Status& status() const { return status_; }

 private:
  fs::path folder_;
  bool numbered_;
  std::mutex mutex_;
  int count_ = 0;
  absl::Status status_;
};

uintmax_t SizeOf(const std::string& path) {
  std::error_code missing;
  const uintmax_t bytes = fs::file_size(path, missing);
  return missing ? 0 : bytes;
}

}  // namespace

absl::StatusOr<Cache> OpenCache(const std::string& path, bool create) {
  const absl::StatusOr<fs::path> file = path.empty() ? DefaultCachePath() : fs::path(path);
  std::error_code ignored;
  if (!create && (!file.ok() || !fs::exists(*file, ignored))) return Cache::Open(":memory:");
  HONE_RETURN_IF_ERROR(file.status());
  return Cache::Open(*file);
}

absl::Status CheckIsNot(const std::string& output, const std::string& file, const char* role) {
  if (!IsSameFile(output, file)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(output, ": this is ", role, "\nname another output"));
}

absl::Status CheckIsNoCacheFile(const std::string& output, const std::string& cache) {
  const fs::path file = cache.empty() ? DefaultCachePath().value_or("") : fs::path(cache);
  if (file.empty()) return absl::OkStatus();
  std::error_code ignored;
  const std::string real = fs::weakly_canonical(file, ignored);
  for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
    HONE_RETURN_IF_ERROR(CheckIsNot(output, real + suffix, "the cache"));
  }
  return absl::OkStatus();
}

void DeviceFlags::AddTo(Command& command) {
  command.arguments.push_back(ThreadsFlag(threads));
  command.arguments.push_back(TargetFlag(target));
  command.arguments.push_back(GpuFlag(gpu));
}

absl::StatusOr<v1::Device> DeviceFlags::Describe() const {
  return DescribeTarget(target, threads, gpu);
}

MixSource MixChosenFor(MixRequest request) {
  return [request = std::move(request)](const Graph& graph, const std::string& hash) {
    if (request.max_error)
      PrintNote("measuring what each layer gains and loses at lower precisions");
    absl::StatusOr<v1::PrecisionMix> mix = ChooseMix(graph, request);
    if (mix.ok() && mix->has_max_error()) mix->set_model_hash(hash);
    return mix;
  };
}

absl::StatusOr<LoadedModel> LoadModel(const std::string& path, const ModelFlags& model_flags,
                                      const MixSource& mix_source, const IrDump& dump) {
  const auto naming_model = [&](const absl::Status& status) {
    return absl::Status(status.code(), absl::StrCat(path, ": ", status.message()));
  };
  HONE_ASSIGN_OR_RETURN(const ImportOptions options, model_flags.Parse());
  HONE_ASSIGN_OR_RETURN(ImportedModel imported, ImportOnnx(path, options));
  absl::StatusOr<Graph> graph = Optimize(std::move(imported.graph), dump);
  if (!graph.ok()) return naming_model(graph.status());
  v1::PrecisionMix mix;
  if (mix_source) {
    HONE_ASSIGN_OR_RETURN(mix, mix_source(*graph, imported.hash));
  }
  absl::StatusOr<Model> model = PlanOptimized(*std::move(graph), mix, dump);
  if (!model.ok()) return naming_model(model.status());
  return LoadedModel{*std::move(model), std::move(imported.hash), std::move(mix),
                     std::move(imported.labels)};
}

void BuildFlags::AddTo(Command& command) {
  command.arguments.push_back(Positional("MODEL", "The ONNX file", model));
  command.arguments.push_back(
      Required(Text("-o,--output", "OUT.so", "The library to write, beside its header", output)));
  model_flags.AddTo(command);
  precision.AddTo(command);
  device.AddTo(command);
  command.arguments.insert(
      command.arguments.end(),
      {Text("--name", "NAME", "The C name (default: the output's stem)", name), CacheFlag(cache),
       Text("--dump-ir", "DIR", "Write the IR after each stage to this folder", dump_ir),
       JsonFlag(json)});
}

absl::Status BuildFlags::CheckIsNoInput(const std::string& path) const {
  HONE_RETURN_IF_ERROR(CheckIsNot(path, model, "the model"));
  HONE_RETURN_IF_ERROR(CheckIsNoCacheFile(path, cache));
  for (const std::string& file : model_flags.Files()) {
    HONE_RETURN_IF_ERROR(CheckIsNot(path, file, "a file of --samples or --constant"));
  }
  std::error_code ignored;
  // A rebuild need not read the model twice to see that its earlier library is no side file.
  if (!fs::exists(path, ignored) || FileStartsWith(path, "\177ELF")) return absl::OkStatus();
  // Loading the model reports what is wrong with it or with the flags.
  const OnnxSummary summary =
      SummarizeOnnx(model, {.outputs = model_flags.outputs}).value_or(OnnxSummary());
  for (const std::string& side_file : summary.side_files) {
    HONE_RETURN_IF_ERROR(CheckIsNot(path, FolderOf(model) / side_file, "the model's weights"));
  }
  return absl::OkStatus();
}

absl::Status BuildFlags::CheckOutput() const {
  HONE_RETURN_IF_ERROR(CheckIsNoInput(output));
  HONE_RETURN_IF_ERROR(CheckIsNoCacheFile(HeaderPath(output), cache));
  return CheckLibraryOutput(output, name.empty() ? DefaultLibraryName(output) : name);
}

absl::StatusOr<LoadedModel> BuildFlags::Load(const MixSource& mix_source) const {
  IrFolder folder(dump_ir, /*numbered=*/true);
  HONE_ASSIGN_OR_RETURN(LoadedModel loaded,
                        LoadModel(model, model_flags, mix_source, folder.Dump()));
  HONE_RETURN_IF_ERROR(folder.status());
  if (gpu::NamesGpu(device.target)) HONE_RETURN_IF_ERROR(CheckSuitsGpus(loaded.model.plan));
  return loaded;
}

absl::Status BuildFlags::Build(LoadedModel loaded, std::span<const v1::Choice> choices,
                               const v1::DeviceClass& device_class) const {
  IrFolder folder(dump_ir, /*numbered=*/false);  // Kernels are compiled in no fixed order.
  HONE_RETURN_IF_ERROR(BuildWithChoices(std::move(loaded.model), choices, device_class,
                                        {.name = name,
                                         .model_hash = loaded.hash,
                                         .dump = folder.Dump(),
                                         .mix = loaded.mix,
                                         .labels = loaded.labels},
                                        output));
  return folder.status();
}

void AddLibraryFields(const std::string& output, Json& object) {
  object["library"] = output;
  object["header"] = HeaderPath(output).string();
  object["library_bytes"] = SizeOf(output);
}

std::string WroteLine(const std::string& output) {
  return absl::StrCat("Wrote ", output, " (", FormatBytes(static_cast<double>(SizeOf(output))),
                      ") and ", HeaderPath(output).string());
}

}  // namespace hone

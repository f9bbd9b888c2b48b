#include <memory>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/input_files.h"
#include "cli/terminal/output.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone {
namespace {

struct RunFlags {
  std::string library;
  std::vector<std::string> inputs;
  std::string folder;
  std::optional<int64_t> threads;
  std::optional<int64_t> gpu;
  std::optional<int64_t> seed;
  bool json = false;
};

// Different names give different files, and none leaves the folder or is hidden.
std::string FileNameOf(const std::string& output) {
  std::string name;
  for (const char c : output) {
    const bool is_special =
        c == '/' || c == '%' || absl::ascii_iscntrl(c) || (c == '.' && name.empty());
    name += is_special ? absl::StrFormat("%%%02X", static_cast<uint8_t>(c)) : std::string(1, c);
  }
  constexpr size_t kLongest = 240;
  if (name.size() > kLongest) {
    size_t kept = kLongest - 32;
    while (kept > 0 && (name[kept] & 0xc0) == 0x80) --kept;  // not within a character
    name = name.substr(0, kept) + "%-" + Sha256Hex(output).substr(0, 16);
  }
  return name + ".npy";
}

// Also sets the library's shapes to theirs.
absl::StatusOr<std::vector<Bytes>> AllInputs(Library& library, const RunFlags& flags) {
  HONE_ASSIGN_OR_RETURN(const auto given, ReadInputFiles(library.inputs(), flags.inputs));
  std::vector<Bytes> inputs;
  std::vector<std::vector<int64_t>> shapes;
  std::string missing;
  for (size_t k = 0; k < given.size(); ++k) {
    const LibraryTensor& input = library.inputs()[k];
    if (const std::optional<TensorData>& tensor = given[k]) {
      inputs.push_back(tensor->data);
      shapes.push_back(tensor->shape);
      continue;
    }
    absl::StrAppendFormat(&missing, "input \"%s\" (%s) is not given\n", Printable(input.name),
                          TypeAndShape(input));
  }
  if (!missing.empty()) {
    return absl::InvalidArgumentError(Printable(flags.library) + ": " + missing +
                                      "give each with --input NAME=FILE.npy");
  }
  HONE_RETURN_IF_ERROR(library.SetShapes(shapes));
  return inputs;
}

absl::Status Run(const RunFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Library library,
                        Library::Open(flags.library, static_cast<int>(flags.threads.value_or(0)),
                                      static_cast<int>(flags.seed.value_or(0)),
                                      static_cast<int>(flags.gpu.value_or(0))));
  HONE_ASSIGN_OR_RETURN(const std::vector<Bytes> inputs, AllInputs(library, flags));
  std::error_code ignored;
  if (std::filesystem::exists(flags.folder, ignored) &&
      !std::filesystem::is_directory(flags.folder, ignored)) {
    return absl::InvalidArgumentError(Printable(flags.folder) + ": not a folder");
  }
  std::vector<std::string> files;
  for (const LibraryTensor& output : library.outputs()) {
    files.push_back(std::filesystem::path(flags.folder) / FileNameOf(output.name));
    HONE_RETURN_IF_ERROR(CheckIsNoInputFile(files.back(), library.inputs(), flags.inputs));
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<Bytes> outputs, library.Run(inputs));

  Table table({"Output", "Type", "File"});
  Json list = Json::array();
  for (size_t k = 0; k < outputs.size(); ++k) {
    const LibraryTensor& output = library.outputs()[k];
    const std::string& file = files[k];
    HONE_RETURN_IF_ERROR(WriteNpyFile(file, {output.type, output.shape, outputs[k]}));
    table.AddRow(
        {Printable(output.name), TypeAndShape(output.type, output.shape), Printable(file)});
    list.push_back({{"name", output.name},
                    {"dtype", DTypeName(output.type)},
                    {"shape", output.shape},
                    {"file", file}});
  }
  if (flags.json) {
    PrintJson({{"outputs", list}});
  } else {
    table.Print();
  }
  return absl::OkStatus();
}

}  // namespace

Command RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  return {
      .name = "run",
      .summary = "Run a library on tensors from files, and write its outputs as .npy files.",
      .examples = {"hone run net.so --input image=cat.npy --output-dir out"},
      .arguments = {Positional("LIBRARY", "A library that Hone built", flags->library),
                    InputFlag(flags->inputs),
                    Required(Text("--output-dir", "DIR", "Where each output goes, as NAME.npy",
                                  flags->folder)),
                    Integer("--seed", "Makes random operators give the same numbers each time", 1,
                            INT32_MAX, flags->seed),
                    ThreadsFlag(flags->threads), GpuFlag(flags->gpu), JsonFlag(flags->json)},
      .run = [flags] { return Run(*flags); },
  };
}

}  // namespace hone

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/class_labels.h"
#include "compiler/ir/graph.h"
#include "compiler/onnx/file/metadata.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone {

struct ImportOptions {
  // A real request.
  struct Sample {
    std::string label;                                   // for messages
    std::map<std::string, std::vector<int64_t>> shapes;  // by the name of an input
  };

  std::map<std::string, Range> dims;                 // by the name of a symbolic size
  std::map<std::string, std::vector<Range>> shapes;  // by input, even one with an initializer
  std::vector<std::string> outputs;  // names, or lists with commas; empty: the model's own
  std::map<std::string, std::vector<int64_t>> typical;  // by the name of a size with a range
  // By the name of an input, which then is none. A scalar of any type fills the input's shape.
  std::map<std::string, TensorData> constants;
  std::vector<Sample> samples;
  std::vector<std::string> states;  // as the flags give them
};

// The options as flags give them. Each axis also has the name "INPUT:AXIS".
struct ImportFlags {
  std::vector<std::string> dims;       // NAME=128, NAME=1..512 or NAME=1..
  std::vector<std::string> shapes;     // INPUT=1..8x3x224x224
  std::vector<std::string> outputs;    // A,B
  std::vector<std::string> typical;    // NAME=14,37
  std::vector<std::string> constants;  // INPUT=16000 or INPUT=FILE
  std::vector<std::string> states;     // INPUT=OUTPUT, with at most one * in each
};

// NotFound if there is no such file.
using TensorReader = std::function<absl::StatusOr<TensorData>(const std::filesystem::path&)>;

absl::StatusOr<ImportOptions> ParseImportOptions(const ImportFlags& flags,
                                                 const TensorReader& read = ReadTensorFile);

struct ImportedModel {
  Graph graph;       // its weights point into copies of the model's files
  std::string hash;  // SHA-256 of the model file, its side files and the constants, in hexadecimal
  OutputLabels labels;
};

// A missing file is NotFound, a bad model or option InvalidArgument, and a valid model that Hone
// cannot compile Unimplemented. Messages start with the path, and may have several lines.
absl::StatusOr<ImportedModel> ImportOnnx(const std::filesystem::path& path,
                                         const ImportOptions& options = {});

// Copies of one version of a model's files.
struct OnnxFiles {
  Bytes model;
  std::map<std::string, Bytes> side_files;  // by the location that the model gives
};

absl::StatusOr<OnnxFiles> ReadOnnxFiles(const std::filesystem::path& path);

// What a file declares, whether or not it can be compiled.
struct OnnxSummary {
  struct Value {
    std::string name;
    std::string type;               // "float32", or what else it is, such as "sequence"
    std::vector<std::string> dims;  // a number, a name, or "?"
  };

  std::string producer;
  int64_t opset = 0;
  std::vector<Value> inputs;              // without those that have an initializer
  std::vector<Value> overridable_inputs;  // the others, where the file lets a caller give them
  std::vector<Value> outputs;
  std::map<std::string, int64_t> operators;  // nodes of the main graph, by operator
  std::vector<std::string> unsupported;      // operators that the outputs need and Hone lacks
  std::vector<std::string> suggested_cut;    // for --outputs, to stop before those operators
  std::vector<std::string> suggested_state;  // for --state
  std::vector<std::string> side_files;       // relative to the model's folder, and inside it
  onnx::Metadata metadata;
};

// Needs no bound sizes and opens no side file. Of the options it uses only `outputs`.
absl::StatusOr<OnnxSummary> SummarizeOnnx(const std::filesystem::path& path,
                                          const ImportOptions& options = {});

}  // namespace hone

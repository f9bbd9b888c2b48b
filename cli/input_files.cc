#include "cli/input_files.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "cli/samples.h"
#include "cli/terminal/output.h"

namespace hone {
namespace {

struct Binding {
  size_t input;
  std::string file;
};

// Names and paths may both hold "=", so the longest name that fits wins.
absl::StatusOr<Binding> ParseBinding(std::span<const LibraryTensor> inputs,
                                     const std::string& text) {
  std::optional<Binding> best;
  std::vector<std::string> names;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const std::string& name = inputs[k].name;
    names.push_back('"' + Printable(name) + '"');
    if (text.starts_with(name + "=") && (!best || name.size() > inputs[best->input].name.size())) {
      best = {k, text.substr(name.size() + 1)};
    }
  }
  if (best) return *best;
  if (inputs.size() == 1 && text.find('=') == std::string::npos) return Binding{0, text};
  return absl::InvalidArgumentError(absl::StrCat(
      "--input \"", Printable(text), "\" does not start with the name of an input and \"=\"\n",
      "the inputs are: ", names.empty() ? "none" : absl::StrJoin(names, ", ")));
}

absl::StatusOr<TensorData> AsInput(const LibraryTensor& input, TensorData tensor,
                                   const std::string& file) {
  const bool fits = std::ranges::equal(tensor.shape, input.shape, [](int64_t size, int64_t wanted) {
    return size == wanted || wanted < 0;
  });
  // NumPy has no name for a type of code.
  if (IsCode(input.type) && tensor.type == DType::kUint8) tensor.type = input.type;
  if (tensor.type == input.type && fits) {
    tensor.data =
        Bytes::Copy(tensor.data.data(), tensor.data.size());  // aligned, unlike the file's
    return tensor;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Printable(file), ": it holds ", TypeAndShape(tensor.type, tensor.shape), ", but input \"",
      Printable(input.name), "\" is ", TypeAndShape(input), "\n",
      fits ? absl::StrCat("convert it with astype(\"", std::string(DTypeName(input.type)), "\")")
           : "give an array of that shape, or build the library for this one"));
}

}  // namespace

Argument InputFlag(std::vector<std::string>& bindings) {
  return TextList("--input", "NAME=FILE", "An input, as a NumPy .npy or ONNX .pb file", bindings);
}

std::string TypeAndShape(DType type, const std::vector<int64_t>& shape) {
  return absl::StrCat(std::string(DTypeName(type)), " [", absl::StrJoin(shape, ","), "]");
}

std::string TypeAndShape(const LibraryTensor& tensor) {
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    sizes.push_back(tensor.shape[axis] < 0 ? Printable(tensor.dim_names[axis])
                                           : absl::StrCat(tensor.shape[axis]));
  }
  return absl::StrCat(std::string(DTypeName(tensor.type)), " [", absl::StrJoin(sizes, ","), "]");
}

absl::Status CheckIsNoInputFile(const std::string& output, std::span<const LibraryTensor> inputs,
                                std::span<const std::string> bindings) {
  for (const std::string& text : bindings) {
    HONE_ASSIGN_OR_RETURN(const Binding binding, ParseBinding(inputs, text));
    if (!IsSameFile(output, binding.file)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        Printable(output), ": an output would replace this file of the input \"",
        Printable(inputs[binding.input].name), "\"\nname another folder with --output-dir"));
  }
  return absl::OkStatus();
}

absl::StatusOr<GivenInputs> ReadInputFiles(std::span<const LibraryTensor> inputs,
                                           std::span<const std::string> bindings) {
  GivenInputs values(inputs.size());
  for (const std::string& text : bindings) {
    HONE_ASSIGN_OR_RETURN(const Binding binding, ParseBinding(inputs, text));
    const LibraryTensor& input = inputs[binding.input];
    if (values[binding.input]) {
      return absl::InvalidArgumentError(
          absl::StrCat("--input: \"", Printable(input.name), "\" is given twice"));
    }
    HONE_ASSIGN_OR_RETURN(const TensorData tensor, ReadTensorFile(binding.file));
    HONE_ASSIGN_OR_RETURN(values[binding.input], AsInput(input, tensor, binding.file));
  }
  return values;
}

absl::StatusOr<GivenInputs> ReadSampleInputs(std::span<const LibraryTensor> inputs,
                                             const std::string& file) {
  HONE_ASSIGN_OR_RETURN(const auto arrays, ReadSample(file));
  GivenInputs values;
  for (const LibraryTensor& input : inputs) {
    if (!arrays.contains(input.name)) {
      return absl::InvalidArgumentError(
          absl::StrCat(Printable(file), " lacks the input \"", Printable(input.name), "\""));
    }
    HONE_ASSIGN_OR_RETURN(values.emplace_back(), AsInput(input, arrays.at(input.name), file));
  }
  return values;
}

}  // namespace hone

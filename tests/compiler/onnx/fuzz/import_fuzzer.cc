// Any bytes, as a model, give a graph or a refusal; and a small graph can be run, block by block,
// without reading out of bounds. The same holds with a range on each size that the model names.

#include <algorithm>
#include <cstring>
#include <map>

#include "compiler/ir/interpreter.h"
#include "compiler/onnx/import.h"
#include "tests/compiler/onnx/fuzz/input_file.h"

namespace hone {
namespace {

constexpr double kMostWork = 4000;
constexpr int kMostBlocks = 40;

// Interprets a graph with each input size at one value, and each input element at another.
class BlockRunner {
 public:
  BlockRunner(const Graph& graph, int64_t size, double element) : graph_(graph), element_(element) {
    for (const NamedSize& named : graph.sizes) {
      sizes_.push_back(std::clamp(named.block == 0 ? size : 0, named.range.min, named.range.max));
    }
  }

  void Run() {
    BlockId id = 0;
    for (int count = 0; count < kMostBlocks && Enter(id); ++count) {
      const Block& block = graph_.blocks[id];
      Interpreter interpreter(tensors_);
      Bind(interpreter);
      const bool is_last = id + 1 == graph_.blocks.size();
      for (const Port& output : graph_.outputs) {
        if (is_last) Evaluate(interpreter, output.tensor);
      }
      if (is_last || !Transfer(block, interpreter)) return;
      id = block.condition.AtSizes(sizes_) > 0 ? id + 1 : block.otherwise;
    }
  }

 private:
  // False if a library would refuse the sizes, or if they make too much work.
  bool Enter(BlockId id) {
    for (const Requirement& requirement : graph_.requirements) {
      if (requirement.block == id && requirement.condition.AtSizes(sizes_) < 0) return false;
    }
    double work = 0;
    for (const Tensor& tensor : graph_.tensors) {
      double points = 1;
      for (const Index& extent : tensor.IterationShape()) {
        points *= std::max(static_cast<double>(extent.AtSizes(sizes_)), 1.0);
      }
      work += points;
    }
    if (work > kMostWork) return false;
    tensors_ = graph_.tensors;
    for (Tensor& tensor : tensors_) {
      if (graph_.Dominates(tensor.block, id)) tensor.BindSizes(sizes_);
    }
    return true;
  }

  void Bind(Interpreter& interpreter) const {
    for (const Port& input : graph_.inputs) {
      const Tensor& tensor = tensors_[input.tensor];
      Bytes data = Bytes::Allocate(tensor.bytes());
      for (int64_t i = 0; i < tensor.elements(); ++i) {
        Scalar::FromDouble(tensor.type, element_).Write(data.mutable_data(), i);
      }
      interpreter.Bind(input.tensor, data);
    }
    for (const auto& [id, held] : variables_) {
      if (DependsOnSizes(tensors_[id].shape) || tensors_[id].bytes() > held.size()) continue;
      interpreter.Bind(id, Bytes::Copy(held.data(), tensors_[id].bytes()));
    }
  }

  // Nothing after a bad index.
  static std::optional<Bytes> Evaluate(Interpreter& interpreter, TensorId id) {
    const absl::StatusOr<Bytes> data = interpreter.Evaluate(id);
    HONE_CHECK(data.ok() || absl::IsOutOfRange(data.status()));
    return data.ok() ? std::optional(*data) : std::nullopt;
  }

  bool Transfer(const Block& block, Interpreter& interpreter) {
    for (const Block::Store& store : block.stores) {
      const std::optional<Bytes> data = Evaluate(interpreter, store.source.tensor);
      if (!data) return false;
      std::string& held = variables_[store.variable];
      const int64_t kept =
          store.first_element.AtSizes(sizes_) * ByteSize(graph_[store.variable].type);
      HONE_CHECK(kept <= held.size());
      held.replace(kept, std::string::npos, data->view());
    }
    std::vector<int64_t> next = sizes_;
    for (const auto& [size, source] : block.reads) {
      const std::optional<Bytes> data = Evaluate(interpreter, source.tensor);
      if (!data) return false;
      std::memcpy(&next[size], data->data(), sizeof(int64_t));
    }
    for (const auto& [size, value] : block.assignments) next[size] = value.AtSizes(sizes_);
    sizes_ = next;
    return std::ranges::equal(sizes_, graph_.sizes, [](int64_t value, const NamedSize& size) {
      return value >= size.range.min && value <= size.range.max;
    });
  }

  const Graph& graph_;
  double element_;
  std::vector<int64_t> sizes_;
  std::vector<Tensor> tensors_;  // at those sizes, as far as the block sees them
  std::map<TensorId, std::string> variables_;
};

ImportOptions WithRanges(const OnnxSummary& summary) {
  ImportOptions options;
  for (const OnnxSummary::Value& input : summary.inputs) {
    for (const std::string& dim : input.dims) {
      if (dim.find_first_not_of("0123456789?") != std::string::npos) options.dims[dim] = {0, 5};
    }
  }
  return options;
}

}  // namespace
}  // namespace hone

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::filesystem::path& path = hone::InputFile(data, size);
  const auto summary = hone::SummarizeOnnx(path);
  std::vector<hone::ImportOptions> readings(1);
  if (summary.ok()) readings.push_back(hone::WithRanges(*summary));
  if (readings.size() > 1 && readings.back().dims.empty()) readings.pop_back();
  for (const hone::ImportOptions& options : readings) {
    const auto model = hone::ImportOnnx(path, options);
    if (!model.ok()) continue;
    HONE_CHECK(summary.ok());
    for (const auto& [extent, element] : {std::pair{3, 0}, {0, 1}, {2, 2}}) {
      hone::BlockRunner(model->graph, extent, element).Run();
    }
  }
  return 0;
}

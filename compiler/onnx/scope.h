#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "compiler/onnx/builder.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/node_order.h"

namespace hone::onnx {

// What all scopes of one import share.
struct Importer {
  const ModelFile& file;
  NodeOrder& order;
  const SideFiles& side_files;
  Builder builder;
  std::unordered_map<const TensorProto*, Array> decoded;
  int64_t steps = 0;                     // nodes lowered and graphs inlined
  const NodeProto* last_node = nullptr;  // of the main graph, that was started
};

// The names of one graph or function while its nodes become stages.
class Scope final : public Node::Context {
 public:
  // For the main graph.
  explicit Scope(Importer& importer);

  void Define(std::string_view name, Value value) { values_[name] = std::move(value); }
  Value Find(std::string_view name);
  // Lowers the nodes, and gives the values with these names. A refusal names the node.
  Values LowerAll(std::span<const NodeProto* const> nodes, const Names& outputs);

  Builder& builder() override { return importer_.builder; }
  bool is_main_graph() const override { return depth_ == 0; }
  int64_t opset() const override { return opset_; }
  Array Decode(const TensorProto& tensor) override;
  Values Inline(const GraphProto& graph, const Values& inputs) override;

 private:
  Scope(Scope& outer, const GraphProto& graph);

  void AddInitializers();
  void CountStep();
  Values Run(const Values& inputs);
  void Lower(const NodeProto& node);
  Values Compute(const NodeProto& node, const Values& inputs);
  Values ForkRest(const Index& condition, std::span<const NodeProto* const> nodes,
                  const Names& outputs);
  Attributes AttributesOf(const NodeProto& node) const;
  Values Call(const NodeProto& node, const FunctionProto& function, const Values& inputs);
  Values Apply(const NodeProto& node, Values inputs);

  Importer& importer_;
  const GraphProto& graph_;
  Scope* outer_ = nullptr;  // whose names are visible here
  int depth_ = 0;
  BlockId first_block_ = 0;  // that was open when the node around it started
  BlockId node_block_ = 0;   // the same for the node that is being lowered here
  int64_t opset_;
  Attributes arguments_;  // of the enclosing function's call
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace hone::onnx

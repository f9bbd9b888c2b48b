#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "compiler/ir/forest.h"
#include "compiler/ir/index/index_text.h"
#include "compiler/ir/scan_order.h"
#include "compiler/ir/subgraph.h"
#include "compiler/ir/subgraph_text.h"

namespace hone {
namespace {

using subgraph_text::HasReducer;
using subgraph_text::kHeaders;
using subgraph_text::kKinds;
using subgraph_text::kReducers;
using subgraph_text::kShortcuts;

constexpr int kMaxAxes = 48;
constexpr int kMaxSizes = 1 << 16;
constexpr int kMaxDepth = 1000;
constexpr double kMaxPoints = 0x1p52;

absl::Status Bad(const std::string& cause) { return absl::InvalidArgumentError(cause); }

bool HasAccumulator(const Expr& root, const Tensor& stage, bool of_other_type = false) {
  bool found = false;
  ForEachNode(root, [&](const Expr& expr) {
    found = found ||
            (expr->op == Op::kAccumulator && (!of_other_type || expr.type() != stage.term.type()));
  });
  return found;
}

bool UsesAny(const Expr& root, int first, int end) {
  while (first < end && !UsesVariable(root, first)) ++first;
  return first < end;
}

bool IsWellFormed(const Tensor& stage) {
  const bool reduces = stage.kind == TensorKind::kReduce;
  const bool scatters = stage.kind == TensorKind::kScatter;
  const bool scans = stage.kind == TensorKind::kScan;
  const int axes = static_cast<int>(stage.IterationShape().size());
  // Of a sort with an inner axis, the keys use that in place of the last axis.
  const int unused = stage.kind == TensorKind::kSort ? 1 : 0;
  if (!stage.is_regular() && !scatters && stage.rank() == 0) return false;
  if (!stage.value || stage.value.type() != stage.type ||
      UsesAny(stage.value, stage.rank() - unused, axes - unused) ||
      static_cast<bool>(stage.term) != (reduces || scatters) ||
      (!scans && static_cast<bool>(stage.position) != scatters) ||
      HasAccumulator(stage.term, stage) || HasAccumulator(stage.position, stage) ||
      HasAccumulator(stage.value, stage, reduces)) {
    return false;
  }
  if (HasReducer(stage.kind)) {
    const DType type = reduces ? stage.term.type() : stage.type;
    if (stage.reducer == Reducer::kReplace
            ? !scatters
            : !ResultType(OpOf(stage.reducer), std::array{type, type})) {
      return false;
    }
  }
  if (scatters) {
    return stage.term.type() == stage.type && stage.position.type() == DType::kInt64 &&
           !UsesAny(stage.term, 0, stage.rank()) && !UsesAny(stage.position, 0, stage.rank());
  }
  if (scans) return stage.inner_shape.empty() && OrderOf(stage);
  return stage.is_regular() || (stage.inner_shape.size() <= 1 && stage.type == DType::kInt64);
}

class Parser {
 public:
  absl::Status Line(absl::string_view line) {
    words_ = absl::StrSplit(line, ' ', absl::SkipEmpty());
    std::reverse(words_.begin(), words_.end());
    const std::string first = Word();
    if (first == "no" && subgraph_.tensors.empty()) {
      HONE_ASSIGN_OR_RETURN(const int shortcut, OneOf(kShortcuts));
      Strictness& strictness = subgraph_.strictness;
      (shortcut == 0 ? strictness.forbids_mixing : strictness.keeps_subnormals) = true;
    } else if (first == "headroom" && subgraph_.tensors.empty()) {
      HONE_ASSIGN_OR_RETURN(subgraph_.headroom, ParseNumber<int>(Word()));
      if (subgraph_.headroom < 1) return Bad("the headroom is out of range");
    } else if (first.starts_with('n') && subgraph_.tensors.empty()) {
      HONE_RETURN_IF_ERROR(SizeLine(first.substr(1)));
    } else if (first == absl::StrCat("t", subgraph_.tensors.size())) {
      HONE_RETURN_IF_ERROR(TensorLine());
    } else if (subgraph_.tensors.empty() || !subgraph_.result().is_stage()) {
      return Bad("expected the next tensor");
    } else if (first == absl::StrCat("e", nodes_.size())) {
      HONE_ASSIGN_OR_RETURN(Expr node, Node());
      if (node->depth > kMaxDepth) return Bad("an expression is nested too deeply");
      nodes_.push_back(std::move(node));
    } else if (first == "value" || first == "term" || first == "position") {
      Tensor& stage = subgraph_.tensors.back();
      Expr& role = first == "value" ? stage.value : first == "term" ? stage.term : stage.position;
      HONE_ASSIGN_OR_RETURN(const size_t number, Reference('e', nodes_.size()));
      role = nodes_[number];
    } else {
      return Bad("expected the next tensor or node");
    }
    return words_.empty() ? absl::OkStatus() : Bad("too many words");
  }

  absl::StatusOr<Subgraph> Finish() {
    const std::vector<Tensor>& tensors = subgraph_.tensors;
    if (tensors.empty() || !tensors.back().is_stage()) return Bad("a subgraph needs a stage");
    const auto readers = ReadersOf(tensors);
    for (size_t id = subgraph_.operand_count(); id < tensors.size(); ++id) {
      // A forest is always alone.
      const bool is_sound = tensors[id].kind == TensorKind::kForest
                                ? id == subgraph_.operand_count() && id + 1 == tensors.size() &&
                                      ForestOf(tensors[id], tensors)
                                : tensors[id].is_stage() && IsWellFormed(tensors[id]);
      if (!is_sound || (readers[id].empty() && id + 1 < tensors.size())) {
        return Bad(absl::StrCat("stage t", id, " of the subgraph is malformed"));
      }
    }
    return std::move(subgraph_);
  }

 private:
  std::string Word() {
    if (words_.empty()) return "";
    std::string word = std::move(words_.back());
    words_.pop_back();
    return word;
  }

  absl::StatusOr<int> OneOf(std::span<const std::string_view> names) {
    const auto found = std::find(names.begin(), names.end(), Word());
    if (found == names.end()) return Bad("unknown keyword");
    return found - names.begin();
  }

  absl::StatusOr<DType> Type() {
    if (const auto type = DTypeFromName(Word())) return *type;
    return Bad("unknown type");
  }

  absl::StatusOr<size_t> Reference(char prefix, size_t defined) {
    const std::string word = Word();
    if (word.starts_with(prefix)) {
      const auto number = ParseNumber<size_t>(word.substr(1));
      if (number.ok() && *number < defined) return *number;
    }
    return Bad("a reference to something that is not defined yet");
  }

  absl::StatusOr<Indices> List() { return ParseIndices(Word(), variables_, sizes_); }

  absl::StatusOr<int64_t> NumberAfter(std::string_view keyword) {
    if (Word() != keyword) return Bad("unknown keyword");
    return ParseNumber<int64_t>(Word());
  }

  absl::Status SizeLine(const std::string& id) {
    SizeUse size;
    HONE_ASSIGN_OR_RETURN(size.id, ParseNumber<int>(id));
    HONE_ASSIGN_OR_RETURN(size.range.min, NumberAfter("size"));
    HONE_ASSIGN_OR_RETURN(size.range.max, NumberAfter("to"));
    HONE_ASSIGN_OR_RETURN(size.tuned_at, NumberAfter("tuned"));
    HONE_ASSIGN_OR_RETURN(size.packed_at, NumberAfter("packed"));
    const auto [low, high] = std::minmax(size.tuned_at, size.packed_at);
    const int least_id = subgraph_.sizes.empty() ? 0 : subgraph_.sizes.back().id + 1;
    if (size.id < least_id || size.id >= kMaxSizes || low < size.range.min ||
        high > size.range.max || size.range.min == size.range.max) {
      return Bad("a size is out of order or out of range");
    }
    sizes_[size.id] = size.range;
    subgraph_.sizes.push_back(size);
    return absl::OkStatus();
  }

  absl::Status TensorLine() {
    Tensor tensor;
    variables_.clear();
    nodes_.clear();
    HONE_ASSIGN_OR_RETURN(const int kind, OneOf(kKinds));
    tensor.kind = static_cast<TensorKind>(kind);
    HONE_ASSIGN_OR_RETURN(tensor.type, Type());
    HONE_ASSIGN_OR_RETURN(tensor.shape, List());
    if (HasReducer(tensor.kind)) {
      HONE_ASSIGN_OR_RETURN(const int reducer, OneOf(kReducers));
      tensor.reducer = static_cast<Reducer>(reducer);
    }
    if (HasReducer(tensor.kind) || (tensor.kind == TensorKind::kSort && !words_.empty())) {
      HONE_ASSIGN_OR_RETURN(tensor.inner_shape, List());
    }
    const Shape extents = tensor.IterationShape();
    // Sizes count as they are tuned, since a library checks those of each run.
    const std::vector<int64_t> point = subgraph_.Point();
    const auto count = [&](const Shape& shape) {
      double product = 1;
      for (const Index& extent : shape) {
        const bool is_empty = extent.range().max < 1;
        product *= is_empty ? 0 : static_cast<double>(std::max<int64_t>(extent.AtSizes(point), 1));
      }
      return product;
    };
    // A sort or a scatter does not go through its inner axes for each element.
    const double points = tensor.kind >= TensorKind::kSort
                              ? count(tensor.shape) + count(tensor.inner_shape)
                              : count(extents);
    if (extents.size() > kMaxAxes || count(extents) < 1 || points > kMaxPoints) {
      return Bad("a tensor is empty or too large");
    }
    variables_ = AxesOf(extents);
    subgraph_.tensors.push_back(std::move(tensor));
    return absl::OkStatus();
  }

  absl::StatusOr<Expr> ConstantNode(DType type) {
    if (!IsFloat(type)) {
      HONE_ASSIGN_OR_RETURN(const int64_t value, ParseNumber<int64_t>(Word()));
      return Constant(Scalar::FromInteger(type, value));
    }
    if (type == DType::kFloat64) {
      HONE_ASSIGN_OR_RETURN(const double value, ParseNumber<double>(Word()));
      return Constant(type, value);
    }
    HONE_ASSIGN_OR_RETURN(const float value, ParseNumber<float>(Word()));
    return Constant(type, value);
  }

  absl::StatusOr<Expr> Node() {
    const std::optional<Op> op = OpFromName(Word());
    if (!op) return Bad("unknown operation");
    ExprNode node{.op = *op, .type = DType::kInt64};
    if (op == Op::kConstant || op == Op::kAccumulator || op == Op::kCast || op == Op::kBitcast) {
      HONE_ASSIGN_OR_RETURN(node.type, Type());
    }
    if (op == Op::kConstant) return ConstantNode(node.type);
    if (op == Op::kLoad) {
      HONE_ASSIGN_OR_RETURN(node.tensor, Reference('t', subgraph_.tensors.size() - 1));
      node.type = subgraph_.tensors[node.tensor].type;
    }
    if (op == Op::kLoad || op == Op::kIndex || op == Op::kGuard || op == Op::kCheckIndex) {
      HONE_ASSIGN_OR_RETURN(node.indices, List());
    }
    if (op == Op::kLoad && !words_.empty()) {
      HONE_ASSIGN_OR_RETURN(const Indices axes, List());
      for (const Index& axis : axes) {
        if (!axis.is_constant() || axis.value() < 0 || axis.value() >= node.indices.size()) {
          return Bad("a gather on an axis that the tensor lacks");
        }
        node.gathered_axes.push_back(static_cast<int>(axis.value()));
      }
    }
    while (!words_.empty()) {
      HONE_ASSIGN_OR_RETURN(const size_t number, Reference('e', nodes_.size()));
      node.operands.push_back(nodes_[number]);
    }
    if (!OperandsFit(node)) return Bad("operands of the wrong number or type");
    return Rebuild(std::move(node));
  }

  bool OperandsFit(const ExprNode& node) const {
    std::vector<DType> types;
    types.reserve(node.operands.size());
    for (const Expr& operand : node.operands) types.push_back(operand.type());
    switch (node.op) {
      case Op::kIndex:
        return types.empty() && node.indices.size() == 1;
      case Op::kLoad:
        return node.indices.size() == subgraph_.tensors[node.tensor].shape.size() &&
               types == std::vector(node.gathered_axes.size(), DType::kInt64);
      case Op::kAccumulator:
        return types.empty();
      case Op::kGuard:
        return types.size() == 2 && types[0] == types[1];
      case Op::kCheckIndex:
        return types == std::vector{DType::kInt64} && node.indices.size() == 1 &&
               !node.indices[0].HasVariables();
      case Op::kCast:
        return types.size() == 1;
      case Op::kBitcast:
        return types.size() == 1 && ByteSize(types[0]) == ByteSize(node.type) &&
               IsFloat(types[0]) != IsFloat(node.type);
      default:
        return ResultType(node.op, types).has_value();
    }
  }

  Subgraph subgraph_;
  std::vector<std::string> words_;  // of this line, last first
  SizeRanges sizes_;
  Indices variables_;
  std::vector<Expr> nodes_;
};

}  // namespace

absl::StatusOr<Subgraph> ParseSubgraph(std::string_view text) {
  const std::vector<absl::string_view> lines =
      absl::StrSplit(absl::string_view(text.data(), text.size()), '\n', absl::SkipEmpty());
  if (lines.empty() || std::ranges::count(kHeaders, lines[0]) == 0) {
    return Bad("a subgraph must start with \"hone-subgraph\" and a version from 1 to 6");
  }
  Parser parser;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (const absl::Status status = parser.Line(lines[i]); !status.ok()) {
      return Bad(absl::StrCat("line ", i + 1, " of the subgraph: ", status.message()));
    }
  }
  return parser.Finish();
}

}  // namespace hone

// The canonical text of a subgraph. A line defines a tensor; the indented lines after a stage
// define its expression nodes, and then say which node is its term, position and value:
//
//   hone-subgraph 1
//   t0 input float32 [8,3]
//   t1 reduce float32 [8] sum [3]
//    e0 load t0 [i0,i1]
//    e1 acc float32
//    term e0
//    value e1
//
// Version 2 adds run-time sizes, in lines before the tensors, and is written only if there are any:
//
//   n0 size 1 to 512 tuned 14 packed 85
//
// Version 3 adds the lines "no mixing" and "no flushing" before those, and likewise is written only
// if there is one.
//
// Version 4 adds an inner axis to a sort, as in "t1 sort int64 [5] [1000]", a position to a scan,
// and sizes whose ranges are open or hold negative values.
//
// Version 5 adds the types of codes, the operation "quantize", and a line such as "headroom 2"
// before the sizes.
//
// Version 6 adds forests.

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "compiler/ir/forest.h"
#include "compiler/ir/index_text.h"
#include "compiler/ir/scan_order.h"
#include "compiler/ir/subgraph.h"

namespace hone {
namespace {

constexpr absl::string_view kHeaders[] = {"hone-subgraph 1", "hone-subgraph 2", "hone-subgraph 3",
                                          "hone-subgraph 4", "hone-subgraph 5", "hone-subgraph 6"};
constexpr std::string_view kKinds[] = {"input", "constant", "map",     "reduce",
                                       "scan",  "sort",     "scatter", "forest"};
constexpr std::string_view kReducers[] = {"sum", "product", "min", "max", "replace"};
constexpr std::string_view kShortcuts[] = {"mixing", "flushing"};
constexpr int kMaxAxes = 48;
constexpr int kMaxSizes = 1 << 16;
constexpr int kMaxDepth = 1000;
constexpr double kMaxPoints = 0x1p52;

bool HasReducer(TensorKind kind) { return kind > TensorKind::kMap && kind != TensorKind::kSort; }

bool NeedsVersion4(const Tensor& tensor) {
  return (tensor.kind == TensorKind::kSort && !tensor.inner_shape.empty()) ||
         (tensor.kind == TensorKind::kScan && tensor.position);
}

bool NeedsVersion5(const Tensor& tensor) {
  bool found = IsCode(tensor.type);
  tensor.ForEachNode(
      [&](const Expr& expr) { found = found || IsCode(expr.type()) || expr->op == Op::kQuantize; });
  return found;
}

std::string PrintScalar(const Scalar& scalar) {
  if (!IsFloat(scalar.type())) return std::to_string(scalar.AsInteger());
  char text[32];
  const double value = scalar.AsDouble();
  const auto end = scalar.type() == DType::kFloat64
                       ? std::to_chars(text, std::end(text), value)
                       : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, end.ptr};
}

std::string PrintNode(const ExprNode& node, const std::unordered_map<uint64_t, size_t>& numbers) {
  std::string text(OpName(node.op));
  if (node.op == Op::kConstant || node.op == Op::kAccumulator || node.op == Op::kCast ||
      node.op == Op::kBitcast) {
    text.append(" ").append(DTypeName(node.type));
  }
  if (node.op == Op::kConstant) text += " " + PrintScalar(node.constant);
  if (node.op == Op::kLoad) text += " t" + std::to_string(node.tensor);
  if (node.op == Op::kLoad || !node.indices.empty()) text += " " + ToString(node.indices);
  if (!node.gathered_axes.empty()) {
    text += " " + ToString(Indices(node.gathered_axes.begin(), node.gathered_axes.end()));
  }
  for (const Expr& operand : node.operands)
    text += " e" + std::to_string(numbers.at(operand->hash));
  return text;
}

std::string Print(const std::vector<Tensor>& tensors, bool with_names) {
  std::string text;
  for (size_t id = 0; id < tensors.size(); ++id) {
    const Tensor& tensor = tensors[id];
    absl::StrAppend(&text, "t", id, " ", std::string(kKinds[static_cast<int>(tensor.kind)]), " ",
                    std::string(DTypeName(tensor.type)), " ", ToString(tensor.shape));
    if (HasReducer(tensor.kind)) {
      absl::StrAppend(&text, " ", std::string(kReducers[static_cast<int>(tensor.reducer)]), " ",
                      ToString(tensor.inner_shape));
    } else if (!tensor.inner_shape.empty()) {
      absl::StrAppend(&text, " ", ToString(tensor.inner_shape));
    }
    if (with_names && !tensor.name.empty()) {
      absl::StrAppend(&text, "  # ", absl::Utf8SafeCEscape(tensor.name));
    }
    text += "\n";
    std::unordered_map<uint64_t, size_t> numbers;
    std::string roles;
    for (const auto& [role, root] :
         {std::pair{"term", tensor.term}, {"position", tensor.position}, {"value", tensor.value}}) {
      ForEachNode(root, [&](const Expr& expr) {
        if (!numbers.emplace(expr->hash, numbers.size()).second) return;
        absl::StrAppend(&text, " e", numbers.size() - 1, " ", PrintNode(*expr, numbers), "\n");
      });
      if (root) absl::StrAppend(&roles, " ", role, " e", numbers[root->hash], "\n");
    }
    text += roles;
  }
  return text;
}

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

std::string ToText(const Subgraph& subgraph) {
  int version = subgraph.strictness != Strictness{} ? 3 : subgraph.sizes.empty() ? 1 : 2;
  if (std::ranges::any_of(subgraph.tensors, NeedsVersion4)) version = 4;
  for (const SizeUse& size : subgraph.sizes) {
    if (IsOpen(size.range) || size.range.min < 0) version = 4;
  }
  if (subgraph.headroom > 0 || std::ranges::any_of(subgraph.tensors, NeedsVersion5)) version = 5;
  if (subgraph.result().kind == TensorKind::kForest) version = 6;
  std::string text = absl::StrCat(kHeaders[version - 1], "\n");
  if (subgraph.headroom > 0) absl::StrAppend(&text, "headroom ", subgraph.headroom, "\n");
  if (subgraph.strictness.forbids_mixing) text += "no mixing\n";
  if (subgraph.strictness.keeps_subnormals) text += "no flushing\n";
  for (const SizeUse& size : subgraph.sizes) {
    absl::StrAppend(&text, "n", size.id, " size ", size.range.min, " to ", size.range.max,
                    " tuned ", size.tuned_at, " packed ", size.packed_at, "\n");
  }
  return text + Print(subgraph.tensors, false);
}

std::string PrintTensors(const std::vector<Tensor>& tensors) { return Print(tensors, true); }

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

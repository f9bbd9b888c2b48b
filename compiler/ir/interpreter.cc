#include "compiler/ir/interpreter.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "compiler/ir/forest.h"
#include "compiler/ir/scan_order.h"

namespace hone {
namespace {

Scalar Combine(Reducer reducer, const Scalar& total, const Scalar& term) {
  if (reducer == Reducer::kReplace) return term;
  return EvaluateOp(OpOf(reducer), total.type(), std::array{total, term});
}

bool IsByElement(const Tensor& tensor) {
  return tensor.is_regular() || tensor.kind == TensorKind::kForest;
}

}  // namespace

// Evaluates a stage's expressions at one point of its axes.
class Interpreter::Evaluator {
 public:
  Evaluator(Interpreter& interpreter, const Tensor& tensor)
      : interpreter_(interpreter),
        tensor_(tensor),
        variables_(tensor.shape.size() + tensor.inner_shape.size()) {}

  Evaluator& MoveTo(int64_t position) { return Move(position, tensor_.shape, 0); }
  Evaluator& MoveInnerTo(int64_t position) {
    return Move(position, tensor_.inner_shape, tensor_.rank());
  }
  void SetAccumulator(const Scalar& total) {
    accumulator_ = total;
    memo_.clear();
  }

  Scalar Evaluate(const Expr& expr) {
    // Remembering shallow nodes costs more than evaluating them again.
    if (expr->depth < 4) return Compute(*expr);
    if (const auto known = memo_.find(expr.get()); known != memo_.end()) return known->second;
    return memo_[expr.get()] = Compute(*expr);
  }

 private:
  Evaluator& Move(int64_t position, const Shape& shape, int first) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      variables_[first + axis] = position % shape[axis].value();
      position /= shape[axis].value();
    }
    if (!memo_.empty()) memo_.clear();
    return *this;
  }

  Scalar Compute(const ExprNode& node) {
    switch (node.op) {
      case Op::kConstant:
        return node.constant;
      case Op::kIndex:
        return Scalar::FromInteger(DType::kInt64, node.indices[0].Evaluate(variables_));
      case Op::kLoad:
        return Read(node);
      case Op::kAccumulator:
        return accumulator_;
      case Op::kGuard: {
        const bool inside =
            std::all_of(node.indices.begin(), node.indices.end(),
                        [&](const Index& index) { return index.Evaluate(variables_) >= 0; });
        return Evaluate(node.operands[inside ? 0 : 1]);
      }
      case Op::kCheckIndex:
        return Check(Evaluate(node.operands[0]).AsInteger(), node.indices[0].value());
      default: {
        std::array<Scalar, 3> values;
        for (size_t i = 0; i < node.operands.size(); ++i) values[i] = Evaluate(node.operands[i]);
        return EvaluateOp(node.op, node.type, {values.data(), node.operands.size()});
      }
    }
  }

  Scalar Check(int64_t position, int64_t extent) {
    if (position < -extent || position >= extent) {
      interpreter_.status_.Update(absl::OutOfRangeError(
          absl::StrCat("index ", position, " is outside [", -extent, ", ", extent - 1, "]")));
      position = 0;
    }
    return Scalar::FromInteger(DType::kInt64, position < 0 ? position + extent : position);
  }

  Scalar Read(const ExprNode& load) {
    const Shape& shape = interpreter_.tensors_[load.tensor].shape;
    int64_t position = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t extent = shape[axis].value();
      int64_t subscript = load.indices[axis].Evaluate(variables_);
      for (size_t i = 0; i < load.operands.size(); ++i) {
        if (load.gathered_axes[i] != axis) continue;
        subscript =
            std::max<int64_t>(0, std::min(Evaluate(load.operands[i]).AsInteger(), extent - 1));
      }
      if (subscript < 0 || subscript >= extent) {
        interpreter_.status_.Update(
            absl::InternalError(absl::StrCat("\"", tensor_.name, "\" reads ", subscript,
                                             " on axis ", axis, " of ", ToString(shape))));
        return Scalar::FromBits(load.type, 0);
      }
      position = position * extent + subscript;
    }
    return interpreter_.Element(load.tensor, position);
  }

  Interpreter& interpreter_;
  const Tensor& tensor_;
  std::vector<int64_t> variables_;
  Scalar accumulator_;
  std::unordered_map<const ExprNode*, Scalar> memo_;
};

void Interpreter::Bind(TensorId id, Bytes data) {
  HONE_CHECK(data.size() == tensors_[id].bytes());
  slots_.resize(tensors_.size());
  slots_[id] = {.data = std::move(data), .complete = true};
}

absl::StatusOr<Bytes> Interpreter::Evaluate(TensorId id) {
  slots_.resize(tensors_.size());
  // In order and without recursion, since a graph may be very deep.
  std::set<TensorId> needed;
  for (std::vector<TensorId> pending = {id}; !pending.empty();) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (slots_[next].complete || !needed.insert(next).second) continue;
    for (const Expr& load : tensors_[next].Loads()) pending.push_back(load->tensor);
  }
  for (const TensorId next : needed) {
    if (status_.ok() && !tensors_[next].is_stage()) Complete(next);
  }
  for (const TensorId next : needed) {
    if (status_.ok()) Complete(next);
  }
  if (!status_.ok()) return TakeStatus();
  return slots_[id].data;
}

absl::StatusOr<Scalar> Interpreter::EvaluateElement(TensorId id, int64_t position) {
  slots_.resize(tensors_.size());
  const Scalar element = Element(id, position);
  if (!status_.ok()) return TakeStatus();
  return element;
}

absl::Status Interpreter::TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

Scalar Interpreter::Element(TensorId id, int64_t position) {
  const Tensor& tensor = tensors_[id];
  Slot& slot = slots_[id];
  if (!slot.complete && !IsByElement(tensor)) Complete(id);
  if (!status_.ok()) return Scalar::FromBits(tensor.type, 0);
  if (!slot.complete) {
    if (slot.known.empty()) {
      slot.known.resize(tensor.elements());
      slot.data = Bytes::Allocate(tensor.bytes());
    }
    if (!slot.known[position]) {
      ComputeRegular(tensor, position).Write(slot.data.mutable_data(), position);
      slot.known[position] = status_.ok();
    }
  }
  return Scalar::Read(tensor.type, slot.data.data(), position);
}

void Interpreter::Complete(TensorId id) {
  const Tensor& tensor = tensors_[id];
  if (slots_[id].complete) return;
  Bytes data = tensor.is_stage() ? Bytes::Allocate(tensor.bytes()) : tensor.data;
  if (tensor.kind == TensorKind::kInput || data.size() != tensor.bytes()) {
    status_.Update(absl::FailedPreconditionError(
        absl::StrCat("\"", tensor.name, "\" is not known before the model runs")));
  } else if (IsByElement(tensor)) {
    for (int64_t i = 0, count = tensor.elements(); i < count && status_.ok(); ++i) {
      ComputeRegular(tensor, i).Write(data.mutable_data(), i);
    }
  } else if (data.size() > 0) {
    if (tensor.kind == TensorKind::kScan) ComputeScan(tensor, data.mutable_data());
    if (tensor.kind == TensorKind::kSort) ComputeSort(tensor, data.mutable_data());
    if (tensor.kind == TensorKind::kScatter) ComputeScatter(tensor, data.mutable_data());
  }
  if (status_.ok()) slots_[id] = {.data = std::move(data), .complete = true};
}

Scalar Interpreter::ComputeRegular(const Tensor& tensor, int64_t position) {
  if (tensor.kind == TensorKind::kForest) return ComputeForest(tensor, position);
  Evaluator point(*this, tensor);
  point.MoveTo(position);
  if (tensor.kind == TensorKind::kReduce) {
    const DType type = tensor.term.type();
    const DType wide = IsFloat(type) ? DType::kFloat64 : type;
    Scalar total = IdentityOf(tensor.reducer, wide);
    for (int64_t i = 0, count = ElementCount(tensor.inner_shape).value(); i < count; ++i) {
      total =
          Combine(tensor.reducer, total, point.MoveInnerTo(i).Evaluate(tensor.term).CastTo(wide));
    }
    point.SetAccumulator(total.CastTo(type));
  }
  return point.Evaluate(tensor.value);
}

Scalar Interpreter::ComputeForest(const Tensor& tensor, int64_t position) {
  const Forest forest = *ForestOf(tensor, tensors_);
  Evaluator point(*this, tensor);
  point.MoveTo(position);
  const auto read = [&](const Expr& table, int64_t place) {
    point.SetAccumulator(Scalar::FromInteger(DType::kInt64, place));
    return point.Evaluate(table);
  };
  const auto entry = [&](int64_t place) { return read(tensor.position, place).AsInteger(); };
  const int64_t first_tree = position / forest.width % forest.groups * forest.trees;
  const int64_t after_columns = forest.trees * forest.depth * forest.fields;
  Scalar total = IdentityOf(tensor.reducer, tensor.type);
  for (int64_t tree = first_tree; tree < first_tree + forest.trees; ++tree) {
    int64_t node = entry(tree * Forest::kTreeFields + Forest::kRoot);
    for (int64_t level = 0; level < forest.depth && node >= 0; ++level) {
      const int64_t start = forest.origin() + node * forest.fields;
      point.MoveInnerTo(entry(start + Forest::kColumn) * after_columns);
      int64_t key = point.Evaluate(tensor.term).AsInteger();
      if (forest.has_masks()) key &= entry(start + Forest::kMask);
      node =
          entry(start + (key > entry(start + Forest::kThreshold) ? Forest::kHigh : Forest::kLow));
    }
    const int64_t place = (forest.leaves + node) * forest.width + position % forest.width;
    total = Combine(tensor.reducer, total, read(tensor.value, place));
  }
  return total;
}

void Interpreter::ComputeScan(const Tensor& tensor, char* out) {
  Evaluator point(*this, tensor);
  const bool widens = tensor.reducer == Reducer::kSum && IsFloat(tensor.type);
  const DType type = widens ? DType::kFloat64 : tensor.type;
  const auto [axis, is_reversed] = *OrderOf(tensor);
  const int64_t length = tensor.shape[axis].value();
  const int64_t stride = MostElements({tensor.shape.begin() + axis + 1, tensor.shape.end()});
  for (int64_t line = 0, count = tensor.elements() / length; line < count; ++line) {
    Scalar total = IdentityOf(tensor.reducer, type);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t along = is_reversed ? length - 1 - step : step;
      const int64_t i = (line / stride * length + along) * stride + line % stride;
      total = Combine(tensor.reducer, total, point.MoveTo(i).Evaluate(tensor.value).CastTo(type));
      total.CastTo(tensor.type).Write(out, i);
    }
  }
}

void Interpreter::ComputeSort(const Tensor& tensor, char* out) {
  Evaluator point(*this, tensor);
  const int64_t wanted = tensor.shape.back().value();
  std::vector<std::pair<int64_t, int64_t>> items(tensor.IterationShape().back().value());
  for (int64_t row = 0, count = tensor.elements(); row < count; row += wanted) {
    for (int64_t i = 0; i < items.size(); ++i) {
      point.MoveTo(tensor.inner_shape.empty() ? row + i : row).MoveInnerTo(i);
      items[i] = {point.Evaluate(tensor.value).AsInteger(), i};
    }
    std::ranges::sort(items);
    for (int64_t i = 0; i < wanted; ++i) {
      Scalar::FromInteger(DType::kInt64, i < items.size() ? items[i].second : 0)
          .Write(out, row + i);
    }
  }
}

void Interpreter::ComputeScatter(const Tensor& tensor, char* out) {
  Evaluator point(*this, tensor);
  const int64_t elements = tensor.elements();
  for (int64_t i = 0; i < elements; ++i) point.MoveTo(i).Evaluate(tensor.value).Write(out, i);
  for (int64_t i = 0, count = ElementCount(tensor.inner_shape).value(); i < count; ++i) {
    const int64_t position = std::clamp<int64_t>(
        point.MoveInnerTo(i).Evaluate(tensor.position).AsInteger(), 0, elements - 1);
    Combine(tensor.reducer, Scalar::Read(tensor.type, out, position), point.Evaluate(tensor.term))
        .Write(out, position);
  }
}

}  // namespace hone

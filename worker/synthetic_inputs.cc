#include "worker/synthetic_inputs.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "worker/synthetic_forest.h"

namespace hone {
namespace {

// Larger tensors repeat. The period is prime, so no stride of a wrong index lands on equal values.
constexpr int64_t kPeriod = 65'521;

Bytes Repeated(Bytes values, size_t period) {
  for (size_t done = period; done < values.size(); done += period) {
    std::memcpy(values.mutable_data() + done, values.data(),
                std::min(period, values.size() - done));
  }
  return values;
}

void ForEachExpression(const Subgraph& subgraph, const std::function<void(const Expr&)>& visit) {
  for (const Tensor& tensor : subgraph.tensors) tensor.ForEachNode(visit);
}

// How many of the tensor's elements meet in one sum.
int64_t FanIn(const Subgraph& subgraph, TensorId id) {
  int64_t fan_in = 1;
  for (const Tensor& stage : subgraph.tensors) {
    if (stage.kind != TensorKind::kReduce) continue;
    for (const Expr& load : LoadsIn(stage.term)) {
      if (load->tensor == id) fan_in = std::max(fan_in, ElementCount(stage.inner_shape).value());
    }
  }
  return fan_in;
}

// Indices below this are valid everywhere in the subgraph. Without any, integers serve as masks.
int64_t IndexLimit(const Subgraph& subgraph) {
  std::optional<int64_t> limit;
  ForEachExpression(subgraph, [&](const Expr& expr) {
    if (expr->op != Op::kCheckIndex) return;
    limit = std::min(limit.value_or(INT64_MAX), expr->indices.front().range().min);
  });
  return limit.value_or(2);
}

// Whether the tensor's elements are checked as indices.
bool HoldsIndices(const Subgraph& subgraph, TensorId id) {
  bool found = false;
  ForEachExpression(subgraph, [&](const Expr& expr) {
    if (expr->op != Op::kCheckIndex) return;
    found |= std::ranges::count(LoadsIn(expr), id, &ExprNode::tensor) > 0;
  });
  return found;
}

// Of int8 weights. They keep to the subgraph's headroom, as the real ones mostly do.
int LargestWeight(const Subgraph& subgraph) {
  return subgraph.headroom > 0 ? 64 / subgraph.headroom : 127;
}

// Any bytes, or else weights of at most this size with an occasional extreme.
Bytes SyntheticBytes(DType type, int64_t count, std::optional<int> largest, uint64_t seed) {
  constexpr uint64_t kWeightsForEachExtreme = 4096;
  Bytes values = Bytes::Allocate(count);
  for (int64_t i = 0; i < std::min(count, kPeriod); ++i) {
    const uint64_t random = MixHash(seed, i);
    auto value = static_cast<int>(random >> 32 & ((1 << BitWidth(type)) - 1));
    // No code for NaN or infinity has these bits all clear.
    if (IsCode(type) && BitWidth(type) == 8) value &= value == 0x80 ? 0 : 0xbf;
    if (largest && random % kWeightsForEachExtreme != 0) {
      value = static_cast<int>((random >> 32) % (2 * *largest + 1)) - *largest;
    }
    values.mutable_data()[i] = static_cast<char>(value);
  }
  return Repeated(std::move(values), kPeriod);
}

// For a constant that multiplies an integer sum: what brings that into the range of a byte.
std::optional<double> ScaleOfSum(const Subgraph& subgraph, TensorId id) {
  std::optional<double> scale;
  for (const Tensor& stage : subgraph.tensors) {
    if (!stage.is_contraction() || IsFloat(stage.term.type())) continue;
    const double terms = static_cast<double>(ElementCount(stage.inner_shape).value());
    ForEachNode(stage.value, [&](const Expr& expr) {
      if (expr->op == Op::kMul && expr->operands[0]->op == Op::kCast &&
          std::ranges::count(LoadsIn(expr->operands[1]), id, &ExprNode::tensor) > 0) {
        scale = 1 / (LargestWeight(subgraph) * std::sqrt(terms));
      }
    });
  }
  return scale;
}

}  // namespace

Bytes SyntheticValues(DType type, int64_t count, double low, double high, uint64_t seed) {
  Bytes values = Bytes::Allocate(count * ByteSize(type));
  for (int64_t i = 0; i < std::min(count, kPeriod); ++i) {
    const double unit = static_cast<double>(MixHash(seed, i) >> 11) * 0x1p-53;
    double value = IsFloat(type) ? std::lerp(low, high, unit) : std::floor(unit * high);
    if (type == DType::kBool) value = unit < 0.75 ? 1 : 0;
    Scalar::FromDouble(type, value).Write(values.mutable_data(), i);
  }
  return Repeated(std::move(values), kPeriod * ByteSize(type));
}

bool UsesAny(const Subgraph& subgraph, std::initializer_list<Op> ops) {
  bool found = false;
  ForEachExpression(subgraph,
                    [&](const Expr& expr) { found |= std::ranges::count(ops, expr->op) > 0; });
  return found;
}

std::vector<Bytes> SyntheticOperands(const Subgraph& subgraph) {
  const bool positive = UsesAny(subgraph, {Op::kSqrt, Op::kLog, Op::kDiv, Op::kPow, Op::kRem});
  const auto index_limit = static_cast<double>(IndexLimit(subgraph));
  std::vector<Bytes> operands;
  for (TensorId id = 0; id < subgraph.operand_count(); ++id) {
    const Tensor& operand = subgraph.tensors[id];
    const int64_t fan_in = operand.kind == TensorKind::kConstant ? FanIn(subgraph, id) : 1;
    if ((IsByte(operand.type) || IsCode(operand.type)) && !HoldsIndices(subgraph, id)) {
      const bool is_weight = fan_in > 1 && operand.type == DType::kInt8;
      operands.push_back(SyntheticBytes(
          operand.type, operand.elements(),
          is_weight ? std::optional(LargestWeight(subgraph)) : std::nullopt, id + 1));
      continue;
    }
    double high = fan_in > 1 ? std::sqrt(3.0 / static_cast<double>(fan_in)) : 1;
    high = ScaleOfSum(subgraph, id).value_or(high);
    const double low = positive && fan_in == 1 ? high / 8 : -high;
    if (!IsFloat(operand.type)) high = index_limit;
    operands.push_back(SyntheticValues(operand.type, operand.elements(), low, high, id + 1));
  }
  for (auto& [id, data] : SyntheticForest(subgraph)) operands[id] = std::move(data);
  return operands;
}

}  // namespace hone

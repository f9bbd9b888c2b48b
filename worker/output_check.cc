#include "worker/output_check.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "compiler/ir/interpreter.h"
#include "worker/device.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

constexpr int kSpots = 64;
constexpr double kSpotSeconds = 0.01;

class Elements {
 public:
  Elements(DType type, const Bytes& bytes) : type_(type), data_(bytes.data()) {}

  double operator[](int64_t i) const {
    if (type_ == DType::kFloat32) return reinterpret_cast<const float*>(data_)[i];
    return Scalar::Read(type_, data_, i).AsDouble();
  }

  bool IsPoison(int64_t i) const {
    const std::string_view bytes(data_ + i * ByteSize(type_), ByteSize(type_));
    return IsFloat(type_) && bytes.find_first_not_of(kPoison) == std::string_view::npos;
  }

 private:
  DType type_;
  const char* data_;
};

class Tolerance {
 public:
  Tolerance(const Tensor& result, const Elements& values)
      : relative_(IsHalf(result.type) ? 2e-2 : (IsFloat(result.type) ? 1e-3 : 0)) {
    const int64_t count = result.elements();
    const int64_t stride = count / 4093 | 1;
    double squares = 0;
    double terms = 0;
    for (int64_t i = 0; i < count; i += stride) {
      // Masks hold huge numbers that say nothing of the scale of the rest.
      if (!(std::abs(values[i]) < 1e30)) continue;
      squares += values[i] * values[i];
      ++terms;
    }
    // A single sum may cancel to nearly nothing, while its error follows its terms, which are
    // near 1.
    scale_ = std::sqrt(squares / std::max(terms, 1.0)) + 1e-2 / std::max(terms, 1.0);
  }

  bool Accepts(double expected, double actual) const {
    if (!std::isfinite(expected)) {
      return expected == actual || (std::isnan(expected) && std::isnan(actual));
    }
    return std::abs(actual - expected) <= relative_ * (scale_ + std::abs(expected));
  }

 private:
  double relative_;
  double scale_ = 0;
};

// Whether a sum or a polynomial feeds a step function, where rounding may flip a few elements of
// correct code.
bool MayJump(const Subgraph& subgraph) {
  const bool sums = std::ranges::any_of(subgraph.tensors, [](const Tensor& tensor) {
    return tensor.term && tensor.reducer == Reducer::kSum && IsFloat(tensor.term.type());
  });
  const bool approximates = UsesAny(subgraph, {Op::kExp, Op::kErf, Op::kTanh, Op::kLog});
  return (sums || approximates) &&
         (!IsFloat(subgraph.result().type) ||
          UsesAny(subgraph, {Op::kFloor, Op::kCeil, Op::kRoundEven, Op::kLess, Op::kLessEqual,
                             Op::kRem, Op::kQuantize}));
}

absl::Status Mismatch(int64_t position, double expected, double actual) {
  return absl::InternalError(
      absl::StrCat("element ", position, " is ", actual, " and should be ", expected));
}

absl::Status Unwritten(int64_t position) {
  return absl::InternalError(absl::StrCat("element ", position, " was not computed"));
}

}  // namespace

absl::Status SpotCheck(const Subgraph& subgraph, std::span<const Bytes> operands,
                       const Bytes& output) {
  const Tensor& result = subgraph.result();
  const int64_t count = result.elements();
  const Elements actual(result.type, output);
  const Tolerance tolerance(result, actual);
  Interpreter interpreter(subgraph.tensors);
  for (TensorId id = 0; id < operands.size(); ++id) interpreter.Bind(id, operands[id]);
  const auto last = static_cast<TensorId>(subgraph.tensors.size() - 1);

  int jumps_left = MayJump(subgraph) ? 1 : 0;
  const Stopwatch watch;
  for (int spot = 0; spot < kSpots && count > 0; ++spot) {
    if (spot >= 2 && watch.Seconds() > kSpotSeconds) break;
    // First the last element, which is in the partial tile of every axis.
    const auto position = spot == 0 ? count - 1 : static_cast<int64_t>(MixHash(7, spot) % count);
    const absl::StatusOr<Scalar> expected = interpreter.EvaluateElement(last, position);
    if (absl::IsOutOfRange(expected.status())) break;  // Synthetic indices did not fit.
    if (!expected.ok()) return expected.status();
    if (!tolerance.Accepts(expected->AsDouble(), actual[position]) && jumps_left-- == 0) {
      return Mismatch(position, expected->AsDouble(), actual[position]);
    }
  }
  return absl::OkStatus();
}

absl::Status CompareOutputs(const Subgraph& subgraph, const Bytes& expected, const Bytes& actual) {
  if (expected.view() == actual.view()) return absl::OkStatus();
  const Tensor& result = subgraph.result();
  const int64_t count = result.elements();
  const Elements wanted(result.type, expected);
  const Elements found(result.type, actual);
  const Tolerance tolerance(result, wanted);
  int64_t jumps_left = MayJump(subgraph) ? count / 1000 : 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(found[i]) && found.IsPoison(i) && !wanted.IsPoison(i)) return Unwritten(i);
    if (!tolerance.Accepts(wanted[i], found[i]) && jumps_left-- == 0) {
      return Mismatch(i, wanted[i], found[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace hone

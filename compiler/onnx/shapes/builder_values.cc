// The values that an import needs at compile time, and the limit on the work of finding them.

#include <algorithm>
#include <unordered_set>

#include "compiler/onnx/builder.h"
#include "compiler/onnx/limits.h"
#include "compiler/onnx/shapes/formulas.h"

namespace hone::onnx {

void Builder::Spend(int64_t work) {
  if (work > kMaxShapeWork - work_) {
    Unsupported("working out shapes and tables is over the limit of ", kMaxShapeWork, " steps");
  }
  work_ += work;
}

bool Builder::PayFor(TensorId id, int64_t limit) {
  std::unordered_set<TensorId> needed;
  double work = 0;
  for (std::vector<TensorId> pending = {id}; !pending.empty();) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (facts_[next].is_evaluated || !needed.insert(next).second) continue;
    work += static_cast<double>(Fixed(ElementCount(graph_[next].shape))) *
            static_cast<double>(Fixed(ElementCount(graph_[next].inner_shape)));
    if (work > static_cast<double>(limit)) return false;
    for (const Expr& load : graph_[next].Loads()) pending.push_back(load->tensor);
  }
  Spend(static_cast<int64_t>(work));
  for (const TensorId next : needed) facts_[next].is_evaluated = true;
  return true;
}

std::optional<std::vector<Scalar>> Builder::ElementsIfCheap(const Array& array, int64_t work) {
  // Optional evaluation stops at half of the limit, which leaves the rest for required shapes.
  return Evaluate(array, work_ < kMaxShapeWork / 2 ? work : 1);
}

std::optional<std::vector<Scalar>> Builder::Evaluate(const Array& array, int64_t work) {
  std::vector<Scalar> elements;
  if (array.empty()) return elements;
  if (facts_[array.id].runtime_source >= 0 || !facts_[array.id].sizes.empty()) return std::nullopt;
  const int64_t count = Fixed(ElementCount(array.shape));
  if (count > work || !PayFor(array.id, work)) return std::nullopt;
  Spend(count);
  const absl::StatusOr<Bytes> data = interpreter_.Evaluate(array.id);
  if (!data.ok()) Refuse(std::string(data.status().message()));
  elements.reserve(count);
  for (int64_t i = 0; i < count; ++i) elements.push_back(Scalar::Read(array.type, data->data(), i));
  return elements;
}

std::vector<Scalar> Builder::Elements(const Array& array) {
  if (auto elements = Evaluate(array, kMaxShapeWork)) return *std::move(elements);
  RefuseUnknown(array);
}

void Builder::RefuseUnknown(const Array& array) {
  const std::string need =
      Join({"it needs the value of ", Quoted{graph_[array.id].name}, " at compile time"});
  const TensorId source = facts_[array.id].runtime_source;
  if (const std::set<int>& sizes = facts_[array.id].sizes; source < 0 && !sizes.empty()) {
    RefuseRanges(sizes, {need, ", but that depends on a size that each run chooses"});
  }
  if (source < 0) Spend(kMaxShapeWork + 1);
  if (std::ranges::count(graph_.inputs, source, &Port::tensor) == 0) {
    Unsupported(need, ", but a branch or a loop computes that");
  }
  Refusal refusal(absl::StatusCode::kUnimplemented,
                  Join({need, ", but that depends on the input ", Quoted{graph_[source].name}}));
  refusal.input_to_fix = graph_[source].name;
  throw refusal;
}

}  // namespace hone::onnx

#include "compiler/library/tied_weights.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/hash.h"
#include "compiler/ir/contraction.h"
#include "compiler/plan/make_plan.h"

namespace hone {
namespace {

constexpr int64_t kLeastElements = 1 << 18;
constexpr int kSpots = 256;

Expr Integer(int64_t value) { return Constant(DType::kInt64, static_cast<double>(value)); }

// Finds an element of a flat table in a copy that only reorders it. A byte may hold several codes.
class PackedCopy {
 public:
  static std::optional<PackedCopy> Of(const Subgraph& recipe) {
    const Tensor& copy = recipe.result();
    std::vector<Expr> loads = copy.Loads();
    if (recipe.tensors.size() != recipe.operand_count() + 1 || copy.kind != TensorKind::kMap ||
        loads.empty() || loads[0]->indices.size() != 1 || !loads[0]->indices[0].IsAffine()) {
      return std::nullopt;
    }
    PackedCopy packed;
    packed.operand_ = loads[0]->tensor;
    packed.type_ = copy.type;
    packed.elements_ = copy.elements();
    packed.codes_ = std::ssize(loads);
    const Expr& moved = copy.value->op == Op::kGuard ? copy.value->operands[0] : copy.value;
    const Index& address = loads[0]->indices[0];
    const Index step = loads.back()->indices[0] - address;
    const bool holds_pairs = packed.codes_ == 2 && BitWidth(loads[0].type()) == 4 &&
                             loads[1]->tensor == packed.operand_ && step.is_constant();
    if (address.offset() != 0 || (moved != loads[0] && !holds_pairs)) return std::nullopt;
    if (holds_pairs) packed.digits_.push_back({step.value(), 2, 1});
    int64_t place = packed.codes_;
    for (int axis = copy.rank() - 1; axis >= 0; place *= copy.shape[axis--].value()) {
      if (copy.shape[axis] == 1) continue;
      packed.digits_.push_back({address.FactorOf(axis), copy.shape[axis].value(), place});
    }
    std::ranges::sort(packed.digits_, std::greater(), &Digit::stride);
    return packed.Covers(recipe.tensors[packed.operand_].elements()) ? std::optional(packed)
                                                                     : std::nullopt;
  }

  TensorId operand() const { return operand_; }
  Tensor AsOperand() const {
    return {.kind = TensorKind::kConstant, .type = type_, .shape = {elements_}};
  }

  // The same element as a gather from the table gives, from the copy in its place.
  Expr Element(const Expr& gather, const Shape& shape) const {
    Expr rest = IndexValue(Flatten(gather->indices, shape));
    for (size_t i = 0; i < gather->operands.size(); ++i) {
      const auto axis = shape.begin() + gather->gathered_axes[i];
      const Expr row = Apply(Op::kMin, {gather->operands[i], Integer(axis->value() - 1)});
      rest = rest + Apply(Op::kMax, {row, Integer(0)}) *
                        Integer(ElementCount({axis + 1, shape.end()}).value());
    }
    Expr place = Integer(0);
    for (const Digit& digit : digits_) {
      const Expr value = rest / Integer(digit.stride);
      place = place + value * Integer(digit.place);
      rest = rest - value * Integer(digit.stride);
    }
    Expr stored = Gather(gather->tensor, type_, {0}, {0}, {place / Integer(codes_)});
    if (codes_ == 1) return stored;
    const Expr shift = Cast(Apply(Op::kAnd, {place, Integer(1)}) * Integer(4), type_);
    return Cast(Apply(Op::kAnd, {Apply(Op::kShiftRight, {stored, shift}), Constant(type_, 15)}),
                gather.type());
  }

 private:
  struct Digit {
    int64_t stride;  // in the table
    int64_t count;
    int64_t place;  // in the copy, counting codes
  };

  bool Covers(int64_t elements) const {
    if (digits_.empty() || digits_.back().stride != 1) return false;
    for (int spot = 0; spot < kSpots; ++spot) {
      auto rest = spot == 0 ? elements - 1 : static_cast<int64_t>(MixHash(1, spot) % elements);
      for (const Digit& digit : digits_) {
        if (rest / digit.stride >= digit.count) return false;
        rest %= digit.stride;
      }
    }
    return true;
  }

  TensorId operand_ = 0;
  DType type_ = DType::kFloat32;
  int64_t elements_ = 0;
  int64_t codes_ = 1;          // in an element
  std::vector<Digit> digits_;  // by falling stride
};

// Whether a product's weights are every element of the operand, and nothing pads them.
bool MultipliesByAll(const Subgraph& subgraph, TensorId operand) {
  return std::ranges::any_of(subgraph.tensors, [&](const Tensor& stage) {
    const std::optional<Contraction> product = ContractionOf(stage, subgraph.tensors);
    if (!product || !product->has_constant_weight()) return false;
    bool is_guarded = false;
    ForEachNode(product->right().value,
                [&](const Expr& expr) { is_guarded |= expr->op == Op::kGuard; });
    const Shape extents = stage.IterationShape();
    Index count = 1;
    for (int axis = 0; axis < extents.size(); ++axis) {
      if (Has(product->right().axes, axis)) count = count * extents[axis];
    }
    return !is_guarded && count == subgraph.tensors[operand].elements();
  });
}

class Sharer {
 public:
  Sharer(const Model& model, const Backend& backend, std::span<CompiledTask> tasks)
      : model_(model), plan_(model.plan), backend_(backend), tasks_(tasks) {}

  void Run() {
    for (const v1::Plan::Call& call : plan_.calls()) {
      for (const v1::Plan::Variant& variant : VariantsOf(call)) {
        const CompiledTask& task = tasks_[variant.task()];
        for (TensorId id = 0; id < call.operands_size() && !task.borrowed; ++id) {
          if (IsOnlyTable(variant.task(), id, call)) Share(variant.task(), id, call);
        }
      }
    }
  }

 private:
  // Whether the operand is a large constant that is gathered from, and the same in all its calls.
  bool IsOnlyTable(int task, TensorId id, const v1::Plan::Call& call) const {
    const Subgraph& subgraph = tasks_[task].subgraph;
    const Tensor& table = subgraph.tensors[id];
    if (table.kind != TensorKind::kConstant || table.elements() < kLeastElements ||
        !tasks_[task].kernel.prepared.empty()) {
      return false;
    }
    for (const Tensor& stage : subgraph.tensors) {
      for (const Expr& load : stage.Loads()) {
        if (load->tensor == id && load->operands.empty()) return false;
      }
    }
    return std::ranges::all_of(plan_.calls(), [&](const v1::Plan::Call& other) {
      return std::ranges::count(VariantsOf(other), task, &v1::Plan::Variant::task) == 0 ||
             other.operands(id).buffer() == call.operands(id).buffer();
    });
  }

  void Share(int task, TensorId id, const v1::Plan::Call& call) {
    const Tensor table = tasks_[task].subgraph.tensors[id];
    const std::string_view bytes = model_.constants[call.operands(id).buffer()].view();
    for (int index = 0; index < plan_.calls_size(); ++index) {
      const v1::Plan::Call& other = plan_.calls(index);
      for (const int lender : TasksOf(other)) {
        for (const Subgraph& recipe : tasks_[lender].kernel.prepared) {
          if (recipe.result().elements() * 2 < table.elements()) continue;
          const std::optional<PackedCopy> packed = PackedCopy::Of(recipe);
          if (!packed) continue;
          const Tensor& source = recipe.tensors[packed->operand()];
          if (source.type == table.type && source.elements() == table.elements() &&
              MultipliesByAll(tasks_[lender].subgraph, packed->operand()) &&
              model_.constants[other.operands(packed->operand()).buffer()].view() == bytes) {
            return Recompile(task, *packed, {id, index, &recipe});
          }
        }
      }
    }
  }

  std::vector<int> TasksOf(const v1::Plan::Call& call) const {
    std::vector<int> all;
    for (const v1::Plan::Variant& variant : VariantsOf(call)) all.push_back(variant.task());
    if (const std::optional<int> fallback = tasks_[call.task()].fallback) all.push_back(*fallback);
    return all;
  }

  void Recompile(int task, const PackedCopy& packed, const CompiledTask::Borrowed& borrowed) {
    Subgraph subgraph = tasks_[task].subgraph;
    const Shape shape = std::exchange(subgraph.tensors[borrowed.operand], packed.AsOperand()).shape;
    for (Tensor& stage : subgraph.tensors) {
      stage.RewriteLoads([&](const Expr& load) {
        return load->tensor == borrowed.operand ? packed.Element(load, shape) : load;
      });
    }
    // The schedule may inline what has now grown too large for that.
    absl::StatusOr<CompiledKernel> kernel =
        backend_.Compile(subgraph, plan_.tasks(task).schedule(), absl::StrCat("tied", task), {});
    if (!kernel.ok() || !kernel->prepared.empty()) return;
    tasks_[task].kernel = *std::move(kernel);
    tasks_[task].borrowed = borrowed;
  }

  const Model& model_;
  const v1::Plan& plan_;
  const Backend& backend_;
  std::span<CompiledTask> tasks_;
};

}  // namespace

void ShareTiedWeights(const Model& model, const Backend& backend, std::span<CompiledTask> tasks) {
  Sharer(model, backend, tasks).Run();
}

}  // namespace hone

#include "compiler/passes/fuse.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "compiler/passes/axes.h"
#include "compiler/passes/magnitudes.h"
#include "compiler/passes/simplify.h"

namespace hone {
namespace {

// Keeps the time to compile linear in the length of a chain.
constexpr int kMaxNodes = 160;
// With an open length. Scaling for more would push the weights' tails toward the subnormals.
constexpr int64_t kLongestSoftmax = 1 << 24;

int CountNodes(const Tensor& stage, std::optional<Op> only = std::nullopt) {
  int count = 0;
  stage.ForEachNode([&](const Expr& expr) { count += !only || expr->op == only ? 1 : 0; });
  return count;
}

bool HasGuards(const Tensor& stage) { return CountNodes(stage, Op::kGuard) > 0; }

std::vector<Expr> LoadsOf(const Expr& root, TensorId id) {
  std::vector<Expr> loads = LoadsIn(root);
  std::erase_if(loads, [&](const Expr& load) { return load->tensor != id; });
  return loads;
}

// Whether a scatter reads the tensor for nothing but the values that it starts from.
bool IsOnlyBase(const Tensor& stage, TensorId id) {
  return stage.kind == TensorKind::kScatter && LoadsOf(stage.term, id).empty() &&
         LoadsOf(stage.position, id).empty();
}

bool UsesInnerAxes(const Expr& expr, const Tensor& stage) {
  for (int axis = stage.rank(); axis < stage.IterationShape().size(); ++axis) {
    if (UsesVariable(expr, axis)) return true;
  }
  return false;
}

Expr IsNan(const Expr& x) { return Apply(Op::kNot, {Apply(Op::kEqual, {x, x})}); }

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), readers_(graph.size()) {
    const std::vector<std::vector<TensorId>> readers = ReadersOf(graph.tensors);
    for (TensorId id = 0; id < graph.size(); ++id) {
      readers_[id].insert(readers[id].begin(), readers[id].end());
    }
    for (const TensorId exit : graph.Exits()) readers_[exit].insert(kUser);
  }

  void Run() {
    // Backwards, so that both sides of a diamond such as x * sigmoid(x) have merged before x.
    for (TensorId id = graph_.size() - 1; id >= 0; --id) JoinChain(id);
    // Before maps go into their readers: as an epilogue, a map saves a whole pass over memory.
    for (TensorId id = 0; id < graph_.size(); ++id) BecomeEpilogue(id);
    for (TensorId id = graph_.size() - 1; id >= 0; --id) JoinReader(id);
  }

 private:
  static constexpr TensorId kUser = -1;

  // The one stage that reads this one, if they are small enough to merge.
  std::optional<TensorId> SoleReader(TensorId id, TensorKind kind) const {
    if (graph_[id].kind != kind || readers_[id].size() != 1) return std::nullopt;
    const TensorId reader = *readers_[id].begin();
    if (reader == kUser || !(graph_[reader].is_regular() || IsOnlyBase(graph_[reader], id)) ||
        !graph_.InSameBody(id, reader) ||
        CountNodes(graph_[id]) + CountNodes(graph_[reader]) > kMaxNodes ||
        HasLongSubscripts(graph_[id]) || HasLongSubscripts(graph_[reader])) {
      return std::nullopt;
    }
    for (const Expr& load : graph_[reader].Loads()) {
      if (load->tensor == id && !load->operands.empty()) return std::nullopt;
    }
    return reader;
  }

  // Whether a map takes each element of its source once at most, wherever it stands.
  bool ReadsOnce(const Tensor& map, TensorId source) const {
    return map.kind == TensorKind::kMap && !HasGuards(map) &&
           LoadsOf(map.value, source).size() == 1 &&
           ManyElements(map.shape) <= ManyElements(graph_[source].shape);
  }

  void Absorb(TensorId reader, TensorId id) {
    for (const Expr& load : graph_[id].Loads()) {
      readers_[load->tensor].erase(id);
      readers_[load->tensor].insert(reader);
    }
    readers_[id].clear();
    if (graph_[reader].name.empty()) graph_[reader].name = graph_[id].name;
    std::vector<int>& nodes = graph_[reader].nodes;
    const std::vector<int>& absorbed = graph_[id].nodes;
    nodes.insert(graph_[id].kind == TensorKind::kReduce ? nodes.begin() : nodes.end(),
                 absorbed.begin(), absorbed.end());
  }

  void Inline(TensorId reader, TensorId id) {
    InlineInto(graph_[reader], id, graph_[id]);
    Absorb(reader, id);
  }

  void JoinChain(TensorId id) {
    const std::optional<TensorId> reader = SoleReader(id, TensorKind::kMap);
    // Bytes are the best place to cut a chain that two sums feed, so they wait for the epilogues.
    if (!reader || graph_[id].value->op == Op::kQuantize) return;
    if (ReadsOnce(graph_[*reader], id)) Inline(*reader, id);
  }

  // The map with the reduction computed in its own iteration space.
  static Tensor WithReduction(Tensor map, const Expr& load, const Tensor& reduction) {
    Indices variables = load->indices;
    for (const Index& axis : AxesOf(reduction.inner_shape, map.rank())) variables.push_back(axis);
    const Expr value = Substitute(reduction.value, variables);
    map.RewriteLoads([&](const Expr& other) { return other == load ? value : other; });
    map.kind = TensorKind::kReduce;
    map.inner_shape = reduction.inner_shape;
    map.reducer = reduction.reducer;
    map.term = Substitute(reduction.term, variables);
    return map;
  }

  // A reshape across axes that cannot be undone would put divisions in the innermost loop.
  bool IsRegularRead(const Tensor& map, const Expr& load) const {
    Tensor reshaped = MapTensor(map.shape, load);
    AxisEditor(reshaped, graph_.tensors).SplitForAddresses(false);
    return std::ranges::all_of(reshaped.value->indices, &Index::IsAffine);
  }

  void BecomeEpilogue(TensorId id) {
    if (graph_[id].kind != TensorKind::kMap || readers_[id].empty()) return;
    Expr best;
    for (const Expr& load : graph_[id].Loads()) {
      const TensorId source = load->tensor;
      if (SoleReader(source, TensorKind::kReduce) && ReadsOnce(graph_[id], source) &&
          (!best || source > best->tensor) && IsRegularRead(graph_[id], load)) {
        best = load;
      }
    }
    if (!best) return;
    graph_[id] = WithReduction(graph_[id], best, graph_[best->tensor]);
    Absorb(id, best->tensor);
  }

  // In a product with a softmax, the division can wait for the end. No other common factor does:
  // without it, the sum might leave the range of its type or round differently.
  void DeferDivision(TensorId reader_id, TensorId id) {
    Tensor& reader = graph_[reader_id];
    // An empty sum is zero, whatever its divisor.
    const auto may_be_empty = [](const Index& extent) { return extent.range().min < 1; };
    if (std::ranges::any_of(reader.inner_shape, may_be_empty)) return;
    std::vector<Expr> operands = reader.term->operands;
    const auto operand = std::ranges::find_if(
        operands, [&](const Expr& expr) { return expr->op == Op::kLoad && expr->tensor == id; });
    const auto reads_it = [&](const Expr& load) { return load->tensor == id; };
    if (operand == operands.end() || std::ranges::count_if(reader.Loads(), reads_it) != 1) return;
    Expr quotient = Substitute(graph_[id].value, (*operand)->indices);
    // PyTorch's attention replaces NaN by 0. A softmax has them in whole rows, where its sum is
    // NaN.
    const Expr zero = Constant(quotient.type(), 0);
    const bool drops_nan = quotient->op == Op::kSelect && quotient->operands[1] == zero &&
                           quotient->operands[0] == IsNan(quotient->operands[2]);
    if (drops_nan) quotient = Expr(quotient->operands[2]);
    if (quotient->op != Op::kDiv || quotient->operands[0]->op != Op::kLoad) return;
    const Expr& divisor = quotient->operands[1];
    if (divisor->op != Op::kLoad || UsesInnerAxes(divisor, reader)) return;
    const Tensor& sum = graph_[divisor->tensor];
    const TensorId powers = quotient->operands[0]->tensor;
    if (LeastOfSoftmaxSum(graph_, sum) != 1.0 || graph_[powers].kind != TensorKind::kMap ||
        graph_[powers].value->op != Op::kExp || readers_[powers] != std::set{id, divisor->tensor} ||
        readers_[divisor->tensor].size() != 1) {
      return;
    }
    // Scaled exactly, the weights still add up to at most 1, so their product cannot overflow.
    const uint64_t count = std::bit_ceil(
        static_cast<uint64_t>(std::min(MostElements(sum.inner_shape), kLongestSoftmax)));
    graph_[powers].value =
        graph_[powers].value * Constant(divisor.type(), 1 / static_cast<double>(count));
    *operand = quotient->operands[0];
    reader.term = operands[0] * operands[1];
    const Expr mean = Accumulator(divisor.type()) / divisor;
    reader.value =
        ReplaceAccumulator(reader.value, drops_nan ? Select(IsNan(divisor), zero, mean) : mean);
    Absorb(reader_id, id);
  }

  void JoinReader(TensorId id) {
    const std::optional<TensorId> reader_id = SoleReader(id, TensorKind::kMap);
    if (!reader_id) return;
    const Tensor& reader = graph_[*reader_id];
    const std::vector<Expr> in_term = LoadsOf(reader.term, id);
    const std::vector<Expr> in_value = LoadsOf(reader.value, id);
    if (reader.is_contraction() && !in_term.empty()) return DeferDivision(*reader_id, id);
    const auto loads = static_cast<int64_t>(in_term.size() + in_value.size());
    if (loads * CountNodes(graph_[id]) > kMaxNodes) return;
    const int64_t points = ManyElements(in_term.empty() ? reader.shape : reader.IterationShape());
    // Padding and concatenation are larger than what they read, but read it once.
    bool copies_it = reader.kind == TensorKind::kMap && loads == 1 && HasGuards(reader);
    for (int axis = 0; copies_it && axis < reader.rank(); ++axis) {
      copies_it = reader.shape[axis] == 1 || UsesVariable(in_value[0], axis);
    }
    if (copies_it || points <= ManyElements(graph_[id].shape) / loads) Inline(*reader_id, id);
  }

  Graph& graph_;
  std::vector<std::set<TensorId>> readers_;
};

}  // namespace

void Fuse(Graph& graph) {
  Fuser(graph).Run();
  RemoveDeadTensors(graph);
}

}  // namespace hone

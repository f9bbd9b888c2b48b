#include "compiler/quantize/narrow_weights.h"

#include <algorithm>
#include <set>

#include "compiler/quantize/graph_editor.h"

namespace hone {
namespace {

constexpr int kWideBits = 32;
constexpr int kMaxDecodingNodes = 64;

int Count(const Expr& root, std::optional<Op> only = std::nullopt) {
  int count = 0;
  ForEachNode(root, [&](const Expr& expr) { count += !only || expr->op == only ? 1 : 0; });
  return count;
}

class Narrower {
 public:
  explicit Narrower(Graph& graph) : graph_(graph), editor_(graph) {
    for (TensorId id = 0; id < graph.size(); ++id) {
      definitions_.push_back(DefinitionOf(id));
      const std::optional<Contraction> product = editor_.ContractionOf(id);
      if (!product) continue;
      for (const Expr& load : LoadsIn(product->right().value)) {
        if (editor_.IsConstant(load->tensor)) in_products_.insert(OriginOf(load->tensor));
      }
    }
  }

  void Run() && {
    for (TensorId id = 0, count = graph_.size(); id < count; ++id) {
      editor_.PlaceBefore(id);
      if (const std::optional<Contraction> product = editor_.ContractionOf(id)) {
        DecodeInProduct(id, *product);
      }
      Tensor stage = graph_[id];
      if (!stage.is_stage() || editor_.IsConstant(id)) continue;
      stage.RewriteLoads([&](const Expr& load) { return DecodedAfterGather(stage, load); });
      graph_[id] = std::move(stage);
    }
    std::move(editor_).Finish();
  }

 private:
  // Of a constant map that would take more memory than what it is made from.
  struct Definition {
    Expr value;
    bool widens = false;  // or else it only repeats elements, as the scales of blocks do
  };

  Definition DefinitionOf(TensorId id) const {
    const Tensor& map = graph_[id];
    if (map.kind != TensorKind::kMap || !editor_.IsConstant(id) ||
        Count(map.value, Op::kGuard) > 0) {
      return {};
    }
    const Expr value = Rewrite(map.value, [&](const Expr& expr) {
      const bool is_plain = expr->op == Op::kLoad && expr->operands.empty();
      const Expr& inner = is_plain ? definitions_[expr->tensor].value : Expr();
      return inner ? Substitute(inner, expr->indices) : expr;
    });
    if (Count(value) > kMaxDecodingNodes) return {};
    int64_t bits_read = 0;
    bool is_narrow = false;
    for (const Expr& load : LoadsIn(value)) {
      const int64_t elements = graph_[load->tensor].elements();
      bits_read += std::min(elements, map.elements()) * BitWidth(load.type());
      is_narrow |= elements >= map.elements() && BitWidth(load.type()) < kWideBits &&
                   load.type() != DType::kBool;
    }
    // Codes are unpacked from a file's bytes here, and packed again for their kernel.
    if (bits_read >= map.elements() * BitWidth(map.type) ||
        (is_narrow && ByteSize(map.type) == 1) || (IsCode(map.type) && !map.is_view())) {
      return {};
    }
    return {value, is_narrow};
  }

  // The largest of the file's constants that one is made from.
  TensorId OriginOf(TensorId id) const {
    for (std::vector<Expr> loads; !(loads = graph_[id].Loads()).empty();) {
      const auto size = [&](const Expr& load) { return graph_[load->tensor].elements(); };
      id = std::ranges::max(loads, {}, size)->tensor;
    }
    return id;
  }

  Expr DecodingOf(const Expr& load) const {
    const bool is_known = load->op == Op::kLoad && load->tensor < definitions_.size() &&
                          definitions_[load->tensor].widens;
    return is_known ? definitions_[load->tensor].value : Expr();
  }

  // The few weights of a depthwise product are better decoded once.
  void DecodeInProduct(TensorId id, const Contraction& product) {
    const Expr& weight = product.right().value;
    const Expr decoding = DecodingOf(weight);
    if (!decoding || !weight->operands.empty() || (product.right().axes & product.columns) == 0) {
      return;
    }
    std::vector<Expr> operands = graph_[id].term->operands;
    operands[product.right_side()] = Substitute(decoding, weight->indices);
    graph_[id].term = operands[0] * operands[1];
  }

  // Byte j of a row holds code j, then that which is a row of bytes further on, and so on.
  Expr FromPackedTable(const Expr& gather) {
    const Tensor table = graph_[gather->tensor];
    const int bits = BitWidth(table.type);
    const int last = table.rank() - 1;
    if (bits >= 8 || !editor_.IsConstant(gather->tensor) || table.shape[last] % (8 / bits) != 0 ||
        std::ranges::count(gather->gathered_axes, last) > 0) {
      return gather;
    }
    // It will be read from the product's packed copy.
    if (bits == 4 && in_products_.contains(OriginOf(gather->tensor))) return gather;
    Shape shape = table.shape;
    shape[last] = shape[last] / (8 / bits);
    Expr byte = Constant(DType::kUint8, 0);
    for (Indices at = AxesOf(shape); const int shift : {0, 2, 4, 6}) {
      if (shift % bits != 0) continue;
      const Expr code = Cast(graph_.At(gather->tensor, at), DType::kUint8);
      byte = byte + code * Constant(DType::kUint8, 1 << shift);
      at[last] = at[last] + shape[last];
    }
    ExprNode node = *gather;
    node.tensor = editor_.Add(MapTensor(shape, byte));
    node.type = DType::kUint8;
    node.indices[last] = gather->indices[last] % shape[last];
    const Expr shift = Cast(IndexValue(gather->indices[last] / shape[last] * bits), DType::kUint8);
    const Expr moved = Apply(Op::kShiftRight, {Expr(std::move(node)), shift});
    return Cast(Apply(Op::kAnd, {moved, Constant(DType::kUint8, (1 << bits) - 1)}), table.type);
  }

  // A part of a table's decoding, for the element that is gathered. Empty unless each subscript
  // that a gathered axis decides is just that axis, or its block.
  Expr Gathered(const Expr& part, const Expr& gather) {
    ExprNode node = *part;
    const Shape& extents = graph_[gather->tensor].shape;
    for (int axis = 0; axis < part->indices.size(); ++axis) {
      const Index& index = part->indices[axis];
      node.indices[axis] = index.Substitute(gather->indices);
      for (size_t k = 0; k < gather->operands.size(); ++k) {
        const int gathered = gather->gathered_axes[k];
        if (!index.Uses(gathered)) continue;
        if (part->op != Op::kLoad || index.terms().size() != 1) return {};
        const Atom& atom = *index.terms()[0].atom;
        const Index block = atom.kind == Atom::Kind::kDiv ? atom.right : 1;
        if (!block.is_constant() || index != AxesOf(extents)[gathered] / block ||
            graph_[part->tensor].shape[axis] != CeilDiv(extents[gathered], block)) {
          return {};
        }
        node.gathered_axes.push_back(axis);
        const Expr& row = gather->operands[k];
        node.operands.push_back(
            block == 1 ? row : row / Constant(row.type(), static_cast<double>(block.value())));
      }
    }
    const Expr moved = Rebuild(std::move(node));
    return moved->gathered_axes.empty() ? moved : FromPackedTable(moved);
  }

  Expr DecodedAfterGather(const Tensor& reader, const Expr& gather) {
    if (gather->operands.empty()) return gather;
    const Expr decoding = DecodingOf(gather);
    if (!decoding) return FromPackedTable(gather);
    const auto is_gather = [](const Expr& load) { return !load->operands.empty(); };
    if (!reader.is_regular() || std::ranges::any_of(LoadsIn(decoding), is_gather)) return gather;
    bool fits = true;
    const Expr decoded = Rewrite(decoding, [&](const Expr& part) {
      if (part->op != Op::kLoad && part->op != Op::kIndex) return part;
      const Expr moved = Gathered(part, gather);
      fits = fits && moved;
      return moved ? moved : part;
    });
    return fits ? decoded : gather;
  }

  Graph& graph_;
  GraphEditor editor_;
  std::vector<Definition> definitions_;  // by tensor
  std::set<TensorId> in_products_;       // the origins of their weights
};

}  // namespace

void KeepWeightsNarrow(Graph& graph) { Narrower(graph).Run(); }

}  // namespace hone

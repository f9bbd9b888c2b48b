#include "compiler/passes/layouts.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "compiler/ir/contraction.h"
#include "compiler/passes/axes.h"

namespace hone {
namespace {

constexpr int64_t kShortAxis = 16;

class LayoutChooser {
 public:
  explicit LayoutChooser(Graph& graph)
      : graph_(graph),
        moved_(graph.size()),
        is_output_(graph.size()),
        is_gathered_(graph.size()),
        channels_(graph.size(), -1) {
    for (const NamedSize& size : graph.sizes) largest_.push_back(LargeValueOf(size.range));
    for (const TensorId exit : graph.Exits()) is_output_[exit] = true;
    for (const Tensor& stage : graph.tensors) {
      for (const Expr& load : stage.Loads()) {
        if (!load->operands.empty()) is_gathered_[load->tensor] = true;
      }
      NoteChannels(stage);
    }
  }

  void Run() {
    for (TensorId id = 0; id < graph_.size(); ++id) {
      graph_[id].RewriteLoads([&](const Expr& load) { return Follow(load); });
      if (graph_[id].is_regular()) Choose(id);
    }
  }

 private:
  struct Move {
    Indices subscripts;
    std::vector<int> order;
  };

  // A dot instruction takes neighbouring bytes, so the axis that a product sums along goes last.
  void NoteChannels(const Tensor& stage) {
    const std::optional<Contraction> product = ContractionOf(stage, graph_.tensors);
    if (!product) return;
    const Expr& bytes = product->left().stored;
    if (bytes->op != Op::kLoad || !IsByte(bytes.type())) return;
    int64_t longest = 1;
    for (int axis = 0; axis < bytes->indices.size(); ++axis) {
      const AxisSet used = AxesIn(bytes->indices[axis]);
      const int64_t extent = bytes->indices[axis].range().max + 1;
      if ((used & product->depth) == 0 || (used & product->rows) != 0 || extent <= longest)
        continue;
      longest = extent;
      channels_[bytes->tensor] = axis;
    }
  }

  Expr Follow(const Expr& load) const {
    const std::optional<Move>& move = moved_[load->tensor];
    if (!move) return load;
    ExprNode node = *load;
    node.indices.clear();
    for (const Index& index : move->subscripts)
      node.indices.push_back(index.Substitute(load->indices));
    for (int& axis : node.gathered_axes) {
      axis = static_cast<int>(std::ranges::find(move->order, axis) - move->order.begin());
    }
    return Expr(std::move(node));
  }

  // By axis of the stage, how far the load moves in a step, on average; 0 if it stays.
  std::vector<double> StridesOf(const Expr& load, const Tensor& stage) const {
    const Shape extents = BindSizes(stage.IterationShape(), largest_);
    const Shape& shape = graph_[load->tensor].shape;
    const Index address = AddressOf(load, graph_.tensors).BindSizes(largest_);
    const Indices axes = AxesOf(extents);
    std::vector<double> strides(extents.size());
    for (int axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis].value() <= 1) continue;
      Indices alone(extents.size());
      alone[axis] = axes[axis];
      const Range range = address.Substitute(alone).range();
      strides[axis] = static_cast<double>(range.max - range.min) /
                      static_cast<double>(extents[axis].value() - 1);
      for (size_t i = 0; i < load->operands.size(); ++i) {
        if (!UsesVariable(load->operands[i], axis)) continue;
        const Shape faster(shape.begin() + load->gathered_axes[i] + 1, shape.end());
        strides[axis] += static_cast<double>(ManyElements(faster));
      }
    }
    return strides;
  }

  // The strides of the load that covers the most points. Empty if there is none.
  std::vector<double> MainStrides(const Expr& root, const Tensor& stage, bool of_constants) const {
    const Shape extents = stage.IterationShape();
    std::vector<double> best;
    double most = 0;
    for (const Expr& load : LoadsIn(root)) {
      const Tensor& source = graph_[load->tensor];
      if (source.kind == TensorKind::kConstant && !of_constants) continue;
      std::vector<double> strides = StridesOf(load, stage);
      // On a tie, follow a stage, whose layout this pass chose, and not an input.
      double points = source.is_stage() ? 1.01 : 1;
      for (size_t axis = 0; axis < extents.size(); ++axis) {
        if (strides[axis] > 0) points *= static_cast<double>(ManyElements({extents[axis]}));
      }
      if (points > most) {
        most = points;
        best = std::move(strides);
      }
    }
    return best;
  }

  // Largest stride first. Axes without one keep their places.
  static void SortByStride(std::span<int> axes, const std::vector<double>& strides) {
    if (strides.empty()) return;
    std::vector<int> moving;
    std::ranges::copy_if(axes, std::back_inserter(moving),
                         [&](int axis) { return strides[axis] > 0; });
    std::ranges::sort(moving, [&](int a, int b) {
      return std::pair{-strides[a], a} < std::pair{-strides[b], b};
    });
    auto next = moving.begin();
    for (int& axis : axes) {
      if (strides[axis] > 0) axis = *next++;
    }
  }

  void Choose(TensorId id) {
    Tensor& stage = graph_[id];
    AxisEditor editor(stage, graph_.tensors);
    const bool keeps_axes = is_output_[id] || is_gathered_[id];
    const int rank = stage.rank();
    editor.SplitForAddresses(keeps_axes);

    const Shape extents = stage.IterationShape();
    std::vector<int> axes;
    std::vector<int> inner_axes;
    for (int axis = 0; axis < extents.size(); ++axis) {
      const bool is_inner = axis >= stage.rank();
      // A broadcast, such as that of a head of keys to its group, is left to the readers.
      const bool repeats = stage.kind == TensorKind::kMap && extents[axis].range().min > 0 &&
                           !UsesVariable(stage.value, axis);
      if ((extents[axis] != 1 && !repeats) || (keeps_axes && !is_inner))
        (is_inner ? inner_axes : axes).push_back(axis);
    }
    std::vector<double> strides;
    std::span<int> rows = axes;
    const std::optional<Contraction> product = ContractionOf(stage, graph_.tensors);
    if (product && !is_output_[id]) {
      strides = MainStrides(product->left().value, stage, false);
      std::vector<int> columns = axes;
      const auto is_row = [&](int axis) {
        return !Has(product->columns, axis) || extents[axis] == 1;
      };
      std::erase_if(columns, is_row);
      std::erase_if(axes, std::not_fn(is_row));
      SortByStride(columns, MainStrides(product->right().value, stage, true));
      // The last axis must fill vectors, so a short one, such as an upsampling's phase, gives way.
      const auto longest = std::ranges::max_element(
          columns, {}, [&](int axis) { return extents[axis].range().max; });
      if (!columns.empty() && extents[columns.back()].range().max < kShortAxis) {
        std::rotate(longest, longest + 1, columns.end());
      }
      axes.insert(axes.end(), columns.begin(), columns.end());
      rows = std::span(axes).first(axes.size() - columns.size());
    } else {
      strides = MainStrides(stage.term ? stage.term : stage.value, stage, false);
    }
    if (!is_output_[id]) SortByStride(rows, strides);
    const auto channels = std::ranges::find(axes, channels_[id]);
    if (channels != axes.end() && !product && !keeps_axes && stage.rank() == rank) {
      std::rotate(channels, channels + 1, axes.end());
    }
    SortByStride(inner_axes, strides);
    editor.Reorder(axes, inner_axes);
    moved_[id] = Move{editor.subscripts(), axes};
  }

  Graph& graph_;
  std::vector<int64_t> largest_;            // by size; strides are compared there
  std::vector<std::optional<Move>> moved_;  // by tensor
  std::vector<bool> is_output_;
  std::vector<bool> is_gathered_;
  std::vector<int> channels_;  // by tensor, an axis that must come last, or -1
};

}  // namespace

void ChooseLayouts(Graph& graph) { LayoutChooser(graph).Run(); }

}  // namespace hone

#include "compiler/cpu/lower/key_blocks.h"

namespace hone {
namespace {

// The most keys that any row of the tile needs.
Index ReachOfTile(const Nest& nest, const Region& tile, const std::vector<Storage>& storage,
                  LoopBuilder& builder) {
  const Tensor& product = nest.graph.tensors[nest.graph.streamed];
  const Expr& reach = nest.graph.notes[nest.graph.streamed].reach;
  const int most = builder.NewAccumulator();
  const auto read = [&] { return builder.Read(most, reach.type(), 1); };
  builder.Write(most, 1, builder.Constant(Scalar::FromInteger(reach.type(), 1)));
  Element row{.variables = Indices(product.rank())};
  const std::function<void(int)> visit = [&](int axis) {
    if (axis == product.rank()) {
      const ValueId own = LowerExpr(reach, row, storage, builder);
      return builder.Write(most, 1, builder.Compute(Op::kMax, reach.type(), {read(), own}));
    }
    if (!UsesVariable(reach, axis)) return visit(axis + 1);
    const auto& [origin, size] = tile[axis];
    builder.For(origin, Min(origin + size, product.shape[axis]), [&](const Index& position) {
      row.variables[axis] = position;
      visit(axis + 1);
    });
  };
  visit(0);
  return builder.Let(builder.Compute(Op::kCast, DType::kInt64, {read()}),
                     {1, product.inner_shape[0].range().max});
}

}  // namespace

void ForEachKeyBlock(const Nest& nest, const StageSchedules& schedules, const Region& tile,
                     const std::vector<Storage>& storage, LoopBuilder& builder,
                     const std::function<void(const KeyBlock&)>& body) {
  const KeyBlocks blocks = KeyBlocksOf(nest, schedules);
  const int64_t grain = blocks.grain;
  const bool is_masked = static_cast<bool>(nest.graph.notes[nest.graph.streamed].reach);
  const Index keys = is_masked ? ReachOfTile(nest, tile, storage, builder)
                               : nest.facts[nest.graph.streamed].shape.back();
  const Index count = builder.Let(CeilDiv(keys, blocks.length));
  const Index grains = CeilDiv(keys, grain);
  const int64_t in_block = blocks.length / grain;
  builder.For(0, count, [&](const Index& number) {
    const Index size =
        is_masked ? builder.Let(Max(Min(grains - number * in_block, in_block), 1)) : in_block;
    body({number, count, {number * blocks.length, size * grain}});
  });
}

}  // namespace hone

#include "compiler/gpu/lower/launches.h"
#include "compiler/gpu/lower/tiles.h"

namespace hone::gpu {

void LowerProduct(Block& block) {
  const auto& [stage, result, schedule, threads, launch] = block.work();
  const ProductForm& form = *launch.product;
  const bool is_mma = schedule.kind == Kind::kMma;
  const Indices place =
      block.Grid({schedule.split, form.batch.count(), CeilDiv(form.rows.count(), schedule.rows),
                  CeilDiv(form.columns.count(), schedule.columns)});
  const Index first_row = place[2] * schedule.rows;
  const Index first_column = place[3] * schedule.columns;
  const auto value_of = [&](const Side& side) { return is_mma ? side.stored : side.value; };
  const DType type = value_of(form.left).type();
  const int stages = schedule.stages;
  const Tile left(block, type, schedule.rows, schedule.depth, stages);
  const Tile right(block, type, schedule.columns, schedule.depth, stages);
  std::array loaders = {
      TileLoader(block, left, form.left, value_of(form.left), place[1], first_row),
      TileLoader(block, right, form.right, value_of(form.right), place[1], first_column)};
  Sums sums = is_mma ? Sums(block, schedule)
                     : Sums(block, type, schedule.part_rows, schedule.part_columns,
                            schedule.columns / schedule.part_columns);

  const Index passes = CeilDiv(ElementCount(stage.inner_shape), schedule.depth * schedule.split);
  const bool is_async = block.target().has_async_copies() && stages > 1;
  const auto fetch = [&](const Index& pass) {
    const Index first_term = block.Let(place[0] * passes + pass) * schedule.depth;
    for (TileLoader& loader : loaders) loader.Fetch(first_term, block.Let(pass % stages), is_async);
    if (is_async) block.Effect({.action = Action::kCommitCopies});
  };
  const auto finish = [&] {
    for (TileLoader& loader : loaders) loader.Finish();
  };
  const auto await = [&](int left_open) {
    if (is_async) block.Effect({.action = Action::kAwaitCopies, .source = left_open});
  };
  for (int pass = 0; pass < stages - 1; ++pass) {
    fetch(pass);
    finish();
  }
  // After the first barrier, every thread is done with the copy that the next fetch fills.
  block.For(0, passes, [&](const Index& pass) {
    await(stages - 2);
    block.Barrier();
    fetch(pass + (stages - 1));
    if (stages == 1) {
      finish();
      block.Barrier();
    }
    sums.AddProducts(left, right, block.Let(pass % stages));
    finish();
  });
  await(0);

  Indices variables(stage.rank());
  form.batch.Place(place[1], variables);
  StoreSums(block, sums, form.rows, form.columns, variables, first_row, first_column, place[0]);
}

}  // namespace hone::gpu

// Maps and reductions that need no tiles.

#include "compiler/gpu/lower/launches.h"

namespace hone::gpu {
namespace {

constexpr int64_t kMostUnrolledTerms = 49;
constexpr int64_t kTermsOfBlock = 64;  // of a long sum, which then loses less by rounding

// One thread's terms of a reduction, as row-major positions along its inner axes.
struct Share {
  Index first;
  Index end;
  int step = 1;
};

// For each element, given by its variables, the reduction of this share.
std::vector<ValueId> Totals(Block& block, const Tensor& stage, std::span<const Indices> elements,
                            const Share& share) {
  const DType type = stage.term.type();
  const Op op = OpOf(stage.reducer);
  const auto start = [&] {
    std::vector<int> totals(elements.size());
    for (int& total : totals)
      total = block.Accumulator(block.Constant(IdentityOf(stage.reducer, type)));
    return totals;
  };
  const auto add_term = [&](const std::vector<int>& totals, const Index& number) {
    const Indices inner = Unflatten(share.first + number * share.step, stage.inner_shape);
    for (size_t i = 0; i < elements.size(); ++i) {
      Indices variables = elements[i];
      variables.insert(variables.end(), inner.begin(), inner.end());
      const ValueId total = block.Read(totals[i], type, 1);
      if (stage.is_contraction()) {
        const ValueId a = block.Lower(stage.term->operands[0], variables);
        const ValueId b = block.Lower(stage.term->operands[1], variables);
        block.Write(totals[i], 1, block.MultiplyAdd(a, b, total));
      } else {
        block.Write(totals[i], 1, block.Combine(op, total, block.Lower(stage.term, variables)));
      }
    }
  };
  const std::vector<int> totals = start();
  const Index count = block.Let(CeilDiv(share.end - share.first, share.step));
  if (count.is_constant() && count.value() <= kMostUnrolledTerms) {
    for (int64_t number = 0; number < count.value(); ++number) add_term(totals, number);
  } else if (op == Op::kAdd && IsFloat(type) && count.range().max > 2 * kTermsOfBlock) {
    block.For(0, CeilDiv(count, kTermsOfBlock), [&](const Index& outer) {
      const std::vector<int> partial = start();
      block.For(0, Min(count - outer * kTermsOfBlock, kTermsOfBlock),
                [&](const Index& inner) { add_term(partial, outer * kTermsOfBlock + inner); });
      for (size_t i = 0; i < totals.size(); ++i) {
        const ValueId total = block.Read(totals[i], type, 1);
        block.Write(totals[i], 1, block.Combine(op, total, block.Read(partial[i], type, 1)));
      }
    });
  } else {
    block.For(0, count, [&](const Index& number) { add_term(totals, number); });
  }
  std::vector<ValueId> values;
  for (const int total : totals) values.push_back(block.Read(total, type, 1));
  return values;
}

}  // namespace

void LowerThreads(Block& block) {
  const Tensor& stage = block.work().stage;
  const int vector = block.work().schedule.vector;
  const Index count = ElementCount(stage.shape) / vector;
  const Index number =
      block.Grid({CeilDiv(count, block.threads())})[0] * block.threads() + block.thread();
  block.If(count - 1 - number, [&] {
    const Index first = block.Clamped(number, count) * vector;
    std::vector<Indices> elements;
    for (int i = 0; i < vector; ++i) elements.push_back(Unflatten(first + i, stage.shape));
    std::vector<ValueId> values(vector, kNoValue);
    if (stage.term) values = Totals(block, stage, elements, {0, ElementCount(stage.inner_shape)});
    // All loads come before the stores, so that both can be joined into vectors.
    for (int i = 0; i < vector; ++i) values[i] = block.Lower(stage.value, elements[i], values[i]);
    for (int i = 0; i < vector; ++i) block.Store(block.work().result, first + i, values[i]);
  });
}

void LowerRows(Block& block, const StageGraph& graph) {
  const auto& [stage, result, schedule, threads, launch] = block.work();
  const RowForm& form = *launch.rows;
  const int team = schedule.team;
  const int rows_of_block = threads / team;
  const Index member = schedule.across ? block.thread() / rows_of_block : block.thread() % team;
  const Indices place = block.Grid({schedule.split, CeilDiv(form.rows.count(), rows_of_block)});
  const Index wanted = place[1] * rows_of_block +
                       (schedule.across ? block.thread() % rows_of_block : block.thread() / team);
  // Spare teams repeat the last row, since all must reach the barriers.
  const Index row = block.Clamped(wanted, form.rows.count());
  const Indices of_row = Unflatten(row, form.statistic);
  const auto reduce = [&](const Tensor& reduction) {
    const Index terms = ElementCount(reduction.inner_shape);
    const Index length = CeilDiv(terms, schedule.split * team) * team;
    const Share share{place[0] * length + member,
                      schedule.split == 1 ? terms : Min((place[0] + 1) * length, terms), team};
    const std::vector<ValueId> totals =
        block.AcrossTeam(Totals(block, reduction, {&of_row, 1}, share), OpOf(reduction.reducer),
                         team, schedule.across ? rows_of_block : 1);
    return block.Lower(reduction.value, of_row, totals[0]);
  };
  for (const TensorId id : launch.fused) block.Hold(id, reduce(graph.tensors[id]));
  const Index is_wanted = form.rows.count() - 1 - wanted;
  if (stage.kind == TensorKind::kReduce) {
    const ValueId value = reduce(stage);
    return block.If(Min(is_wanted, -member), [&] { block.StoreResult(of_row, value, place[0]); });
  }
  block.If(is_wanted, [&] {
    block.For(0, CeilDiv(form.rest.count() - member, team), [&](const Index& number) {
      Indices variables(stage.rank());
      form.rows.Place(row, variables);
      form.rest.Place(number * team + member, variables);
      block.StoreResult(variables, block.Lower(stage.value, variables));
    });
  });
}

}  // namespace hone::gpu

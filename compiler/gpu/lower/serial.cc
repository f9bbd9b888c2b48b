// Stages whose elements depend on an order.

#include "compiler/gpu/lower/launches.h"
#include "compiler/ir/scan_order.h"
#include "compiler/loops/lower_sequential.h"

namespace hone::gpu {
namespace {

// Runs the body in one thread for each number below the count.
void ForEachThread(Block& block, const Index& count,
                   const std::function<void(const Index&)>& body) {
  const Index number =
      block.Grid({CeilDiv(count, block.threads())})[0] * block.threads() + block.thread();
  block.If(count - 1 - number, [&] { body(block.Clamped(number, count)); });
}

ValueId Compare(Block& block, Op op, ValueId a, ValueId b) {
  return block.Compute(op, DType::kBool, {a, b});
}

}  // namespace

// Each member of a team has one run of the line, and starts from the totals of the runs before it.
void LowerScan(Block& block) {
  const auto& [stage, result, schedule, threads, launch] = block.work();
  const ScanOrder order = *OrderOf(stage);
  const Index& length = stage.shape[order.axis];
  const Axes lines(stage.shape, ~AxisBit(order.axis));
  const int team = schedule.team;
  const Index wanted = block.Grid({CeilDiv(lines.count(), threads / team)})[0] * (threads / team) +
                       block.thread() / team;
  Indices variables(stage.rank());
  lines.Place(block.Clamped(wanted, lines.count()), variables);
  // Many OpenCL devices have no float64.
  const bool widens =
      stage.reducer == Reducer::kSum && IsFloat(stage.type) && block.target().is_cuda();
  const DType type = widens ? DType::kFloat64 : stage.type;
  const ValueId identity = block.Constant(IdentityOf(stage.reducer, type));
  const int total = block.Accumulator(identity);
  const auto add = [&](ValueId term) {
    const ValueId sum = block.Combine(OpOf(stage.reducer), block.Read(total, type, 1), term);
    block.Write(total, 1, sum);
    return sum;
  };
  const Index member = block.thread() % team;
  const Index first = block.Let(member * CeilDiv(length, team));
  const auto scan = [&](bool stores) {
    block.For(first, Min(first + CeilDiv(length, team), length), [&](const Index& step) {
      variables[order.axis] = order.is_reversed ? length - 1 - step : step;
      const ValueId sum = add(block.Lower(Cast(stage.value, type), variables));
      if (stores) block.StoreResult(variables, block.Compute(Op::kCast, stage.type, {sum}));
    });
  };
  if (team > 1) {
    scan(false);
    const int totals = block.NewShared(type, threads);
    block.Store(totals, block.thread(), block.Read(total, type, 1));
    block.Barrier();
    block.Write(total, 1, identity);
    block.For(0, member, [&](const Index& earlier) {
      add(block.Load(totals, type, block.thread() / team * team + earlier));
    });
  }
  block.If(lines.count() - 1 - wanted, [&] { scan(true); });
}

// A key's place is the number of those that go before it.
void LowerSort(Block& block) {
  const Tensor& stage = block.work().stage;
  const Index candidates = stage.IterationShape().back();
  const Index& wanted = stage.shape.back();
  Shape shape = stage.shape;
  shape.back() = Max(candidates, wanted);
  ForEachThread(block, ElementCount(shape), [&](const Index& number) {
    Indices variables = Unflatten(number, shape);
    const Index own = block.Let(variables.back());
    const ValueId zero = block.Integer(0);
    variables.back() = own;
    block.If(own - candidates, [&] { block.StoreResult(variables, zero); });
    block.If(candidates - 1 - own, [&] {
      const ValueId key = block.Lower(stage.value, variables);
      const int before = block.Accumulator(zero);
      block.For(0, candidates, [&](const Index& other) {
        variables.back() = other;
        const ValueId rival = block.Lower(stage.value, variables);
        const ValueId precedes = block.Compute(
            Op::kSelect, DType::kBool,
            {block.Holds(own - 1 - other, 1), Compare(block, Op::kLessEqual, rival, key),
             Compare(block, Op::kLess, rival, key)});
        const ValueId count = block.Read(before, DType::kInt64, 1);
        block.Write(
            before, 1,
            block.Combine(Op::kAdd, count, block.Compute(Op::kCast, DType::kInt64, {precedes})));
      });
      const ValueId place = block.Read(before, DType::kInt64, 1);
      variables.back() = 0;
      block.IfTrue(Compare(block, Op::kLess, place, block.Integer(wanted)), [&] {
        block.Store(block.work().result, Flatten(variables, stage.shape), block.Integer(own),
                    place);
      });
    });
  });
}

// Where the terms come in runs of neighbours, thread k owns the elements at k modulo a run's
// length. So each element has one thread, which takes its terms in order.
void LowerScatter(Block& block) {
  const Tensor& stage = block.work().stage;
  const Shape extents = stage.IterationShape();
  int last = static_cast<int>(extents.size()) - 1;
  while (last >= stage.rank() && extents[last] == 1) --last;
  const bool has_runs = last >= stage.rank() && StrideOf(stage.position, last) == 1;
  const Index length = has_runs ? extents[last] : 1;
  const Axes runs(extents, ~(AxisBit(stage.rank()) - 1) & ~AxisBit(has_runs ? last : -1));
  const Index count = ElementCount(stage.shape);
  const auto clamp = [&](ValueId position, const Index& most) {
    return block.Combine(Op::kMax, block.Combine(Op::kMin, position, block.Integer(most)),
                         block.Integer(0));
  };
  ForEachThread(block, length * Min(count, 1), [&](const Index& owner) {
    block.For(0, runs.count(), [&](const Index& run) {
      Indices variables(extents.size());
      runs.Place(run, variables);
      const ValueId start = block.Lower(stage.position, variables);
      const auto update = [&](const Index& step) {
        if (has_runs) variables[last] = step;
        const ValueId at = clamp(block.Combine(Op::kAdd, start, block.Integer(step)), count - 1);
        const ValueId of_element = block.Combine(Op::kRem, at, block.Integer(length));
        block.IfTrue(Compare(block, Op::kEqual, of_element, block.Integer(owner)), [&] {
          ValueId value = block.Lower(stage.term, variables);
          if (stage.reducer != Reducer::kReplace) {
            value = block.Combine(OpOf(stage.reducer),
                                  block.Load(block.work().result, stage.type, 0, at), value);
          }
          block.Store(block.work().result, 0, value, at);
        });
      };
      if (!has_runs) return update(0);
      // Nearly always, a run starts at a multiple of its length and is not clamped.
      const ValueId whole = clamp(start, count - length);
      const ValueId aligned =
          block.Combine(Op::kSub, whole, block.Combine(Op::kRem, whole, block.Integer(length)));
      block.IfElse(
          block.Combine(Op::kAnd, Compare(block, Op::kEqual, start, aligned),
                        block.Holds(count - length, 1)),
          [&] { update(owner); }, [&] { block.For(0, length, update); });
    });
  });
}

}  // namespace hone::gpu

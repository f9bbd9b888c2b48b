#include "compiler/gpu/lower/block.h"

#include "base/integers.h"

namespace hone::gpu {

Block::Block(LoopKernel& kernel, std::vector<Storage> storage, const Target& target,
             const Work& work)
    : LoopBuilder(kernel.steps.emplace_back()),
      kernel_(kernel),
      step_(kernel.steps.back()),
      storage_(std::move(storage)),
      target_(target),
      work_(work) {
  step_.threads = work.threads;
}

Indices Block::Grid(const Shape& extents) {
  step_.work_items = ElementCount(extents);
  const int64_t most = std::min<int64_t>(step_.work_items.range().max, INT32_MAX);
  Index rest = Index::Variable(kWorkItemVariable, {0, most - 1});
  Indices place(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    place[axis] = axis == 0 ? Clamped(rest, extents[0]) : Let(rest % extents[axis]);
    if (axis > 0) rest = Let(rest / extents[axis]);
  }
  return place;
}

ValueId Block::Lower(const Expr& expr, const Indices& variables, ValueId total) {
  return LowerExpr(expr, {.variables = variables, .accumulator = total}, storage_, *this);
}

int Block::NewShared(DType type, int64_t elements) {
  kernel_.buffers.push_back({.byte_offset = step_.shared_bytes, .elements = {elements, elements}});
  step_.shared_bytes += RoundUp(elements * ByteSize(type), kWidestAccess);
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

ValueId Block::Load(int buffer, DType type, const Index& position, ValueId offset) {
  return Effect(
      {.action = Action::kLoad, .type = type, .offset = offset, .slot = buffer, .index = position});
}

void Block::Store(int buffer, const Index& position, ValueId value, ValueId offset) {
  Effect({.action = Action::kStore,
          .type = (*this)[value].type,
          .offset = offset,
          .operands = {value},
          .slot = buffer,
          .index = position});
}

void Block::StoreResult(const Indices& variables, ValueId value, const Index& part) {
  const Shape& shape = work_.stage.shape;
  const Indices subscripts(variables.begin(), variables.begin() + std::ssize(shape));
  Store(work_.result, part * ElementCount(shape) + Flatten(subscripts, shape), value);
}

ValueId Block::MultiplyAdd(ValueId a, ValueId b, ValueId sum) {
  const DType type = (*this)[sum].type;
  return IsFloat(type) ? Compute(Op::kMultiplyAdd, type, {a, b, sum})
                       : Combine(Op::kAdd, sum, Combine(Op::kMul, a, b));
}

int Block::Accumulator(ValueId first) {
  const int accumulator = NewAccumulator();
  Write(accumulator, 1, first);
  return accumulator;
}

std::vector<ValueId> Block::AcrossTeam(std::vector<ValueId> values, Op op, int team, int stride) {
  constexpr int kMostRead = 16;  // by one thread in a round
  const DType type = (*this)[values[0]].type;
  for (; team > 1 && target_.is_cuda() && stride < kWarp; team /= 2, stride *= 2) {
    for (ValueId& value : values) {
      value = Combine(
          op, value,
          Effect(
              {.action = Action::kShuffle, .type = type, .operands = {value}, .source = stride}));
    }
  }
  for (int count = 0; team > 1; team /= count, stride *= count) {
    count = std::min(team, kMostRead);
    const int buffer = NewShared(type, threads() * std::ssize(values));
    for (int i = 0; i < values.size(); ++i) Store(buffer, thread() + i * threads(), values[i]);
    Barrier();
    const Index first = Let(thread() / (stride * count) * (stride * count) + thread() % stride);
    for (int i = 0; i < values.size(); ++i) {
      for (int member = 0; member < count; ++member) {
        const ValueId other = Load(buffer, type, first + (i * threads() + member * stride));
        values[i] = member == 0 ? other : Combine(op, values[i], other);
      }
    }
  }
  return values;
}

}  // namespace hone::gpu

// The parts of Builder that keep tensors between runs.

#include <algorithm>

#include "base/hash.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/builder.h"

namespace hone::onnx {
namespace {

Indices AsStored(const Indices& all, int axis) {
  return all.empty() ? all : Inserted(Without(all, axis), 0, all[axis]);
}

Array AsStored(const Array& x, int axis) { return x.rank() == 0 ? x : MoveAxis(x, axis, 0); }

}  // namespace

Array Builder::ViewOfState(const State& state, const Shape& shape) {
  const TensorId variable = state.input.tensor;
  const DType type = graph_[variable].type;
  return Map(shape,
             [&](const Indices& i) { return Load(variable, type, AsStored(i, state.axis)); });
}

Array Builder::KeptInput(State state, DType type, const std::string& updated) {
  Shape shape = state.input.shape;
  Require(ElementCount(shape) != 0, "--state: the input ", Quoted{state.input.name},
          " is always empty\nleave its sizes open, or give them ranges");
  for (Index& extent : shape) extent = sizes_.inputs().Solved(extent);
  state.input.tensor =
      Add({.name = state.input.name, .type = type, .shape = AsStored(shape, state.axis)}).id;
  if (!updated.empty()) updated_.emplace(updated, graph_.states.size());
  return ViewOfState(graph_.states.emplace_back(std::move(state)), shape);
}

std::optional<Array> Builder::UpdateState(const std::string& result, const Array& fresh, int axis,
                                          const Index& length, const std::optional<Array>& places,
                                          bool clears_rest) {
  const auto found = updated_.find(result);
  if (found == updated_.end() || flow_[flow_.current()].body != 0 || fresh.empty() ||
      sizes_.IsLate(length) || (places && axis == 0)) {
    return std::nullopt;
  }
  const State& state = graph_.states[found->second];
  if (state.axis != axis) return std::nullopt;
  const TensorId variable = state.input.tensor;
  const Array source = AsStored(CastTo(fresh, graph_[variable].type), axis);
  Block::Store store{variable, {state.output, source.id}};
  if (places) {
    const Index& sequences = fresh.shape[0];
    const Array rows = Shared(MixHash(1, places->id), [&] {
      return Map({fresh.shape[axis], sequences}, [&](const Indices& i) {
        return (*places)({i[1], i[0]}) * IndexValue(sequences) + IndexValue(i[1]);
      });
    });
    store.rows = Port{state.output, rows.id};
    store.clears_rest = clears_rest;
  } else {
    store.first_element = ElementCount(With(source.shape, 0, length - fresh.shape[axis]));
  }
  flow_[flow_.current()].stores.push_back(std::move(store));
  flow_.Continue(flow_.current());
  // Its first extent is in no address, so the earlier readers still find their elements.
  graph_[variable].shape[0] = length;
  return CastTo(ViewOfState(state, With(fresh.shape, axis, length)), fresh.type);
}

void Builder::KeepState(const std::string& input, const Array& next) {
  State& state = *std::ranges::find_if(
      graph_.states, [&](const State& other) { return other.input.name == input; });
  const TensorId variable = state.input.tensor;
  const Shape& shape = state.input.shape;
  const auto may_agree = [](const Index& a, const Index& b) {
    return a.range().min <= b.range().max && b.range().min <= a.range().max;
  };
  Require(next.type == graph_[variable].type && std::ranges::equal(shape, next.shape, may_agree),
          "--state: the output ", Quoted{state.output}, ", ", next.type, " ", next.shape,
          ", does not fit the input ", Quoted{input}, ", ", graph_[variable].type, " ", shape);
  state.next_shape = next.shape;
  for (int axis = 0; axis < next.rank(); ++axis) {
    const Index kept = sizes_.inputs().Solved(shape[axis]);
    if (kept == next.shape[axis]) state.next_shape[axis] = shape[axis];
    const bool grows = sizes_.Bounds(next.shape[axis] - kept).min > 0;
    // A state starts with the least size, which would be rows of zeros.
    if (!grows || kept.range().min == 0) continue;
    sizes_.inputs().AllowEmpty(kept);
    Refuse("--state: the input ", Quoted{input}, " grows along axis ", axis,
           ", so that size must be able to start at 0\nleave it open, or give a range such as "
           "0..2048");
  }
  const auto is_updated = [&](const Block& block) {
    return std::ranges::count(block.stores, variable, &Block::Store::variable) > 0;
  };
  if (std::ranges::any_of(graph_.blocks, is_updated)) return;
  Store(flow_.current(), ArrayOf(variable), AsStored(next, state.axis));
}

}  // namespace hone::onnx

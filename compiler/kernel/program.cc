#include "compiler/kernel/program.h"

#include <algorithm>
#include <functional>

namespace hone {

Program::Program(const Subgraph& subgraph)
    : tensors(subgraph.tensors), notes(tensors.size()), operand_count(subgraph.operand_count()) {
  for (TensorId id = operand_count; id < tensors.size(); ++id) order.push_back(id);
}

TensorId Program::AddPrepared(Tensor tensor, StageNote note) {
  note.prepared = true;
  tensors.push_back(std::move(tensor));
  notes.push_back(std::move(note));
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId Program::AddBefore(TensorId reader, Tensor tensor, StageNote note) {
  const auto id = static_cast<TensorId>(tensors.size());
  tensors.push_back(std::move(tensor));
  notes.push_back(std::move(note));
  order.insert(std::find(order.begin(), order.end(), reader), id);
  return id;
}

void Program::Inline(TensorId id) {
  std::erase(order, id);
  for (const TensorId reader : order) InlineInto(tensors[reader], id, tensors[id]);
}

bool Program::IsConstant(TensorId id) const {
  return tensors[id].kind == TensorKind::kConstant || notes[id].prepared;
}

bool Program::ReadsOnlyConstants(const Expr& expr) const {
  const std::vector<Expr> loads = LoadsIn(expr);
  return !loads.empty() && std::all_of(loads.begin(), loads.end(),
                                       [&](const Expr& load) { return IsConstant(load->tensor); });
}

Subgraph Program::Recipe(TensorId id) const {
  Subgraph recipe;
  std::vector<TensorId> new_ids(tensors.size(), -1);
  for (TensorId operand = 0; operand < operand_count; ++operand) {
    new_ids[operand] = operand;
    recipe.tensors.push_back({.type = tensors[operand].type, .shape = tensors[operand].shape});
  }
  const std::function<TensorId(TensorId)> copy = [&](TensorId source) {
    if (new_ids[source] < 0) {
      Tensor stage = tensors[source];
      RenumberLoads(stage, copy);
      new_ids[source] = static_cast<TensorId>(recipe.tensors.size());
      recipe.tensors.push_back(std::move(stage));
    }
    return new_ids[source];
  };
  copy(id);
  return recipe;
}

}  // namespace hone

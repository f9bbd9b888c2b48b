#pragma once

#include <vector>

#include "compiler/ir/contraction.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// What is known about a stage, mostly by the rewrite that made it.
struct StageNote {
  bool prepared = false;  // computed at compile time
  bool is_cache = false;  // an operand from earlier runs, which is in memory as weights are
  bool padded = false;    // a vector that starts inside it may be read whole
  // If not empty, the least register tile, without which its guards would not fold; then
  // `operations` is the arithmetic for each element once they have.
  std::vector<int64_t> registers;
  int64_t columns = 0;  // if set, the elements of that tile on the last axis, in whole vectors
  double operations = 0;
  // A load from the stage that checks whether the data suit this one.
  Expr precondition;
  // A load that is nonzero where a run of its weights could overflow a sum of 16 bits.
  Expr may_overflow;
  // Its weights are finite, so a term whose other factor is padding adds nothing.
  bool has_finite_weights = false;
  // Set on the reductions of a streamed softmax, which carry their totals from one block of keys to
  // the next. It loads the factor by which the maximum's rise shrinks the sums so far. The maximum
  // stores that, and the others read it.
  Expr rescale;
  // On the last of those, if a mask may hide keys: a load of how many a row needs.
  Expr reach;
  int leading_axes = 0;       // that a transform has put before the rows
  bool holds_scores = false;  // of such a softmax: it has an element for each query and key
  bool is_check = false;      // it stores nothing, and reports a false element as unsuitable data
};

// A subgraph while it is being rewritten. New tensors go at the end, so numbers never change.
struct StageGraph {
  explicit StageGraph(const Subgraph& subgraph);

  std::vector<Tensor> tensors;
  std::vector<StageNote> notes;  // by tensor
  std::vector<TensorId> order;   // the stages that run, with the result last
  int operand_count = 0;
  int headroom = 0;  // as in Subgraph
  bool may_flush_subnormals = false;
  std::vector<int64_t> point;  // by size, the value that it is tuned at

  // The product whose blocks of keys a streamed softmax follows, or -1.
  TensorId streamed = -1;

  // The stage is in no order yet.
  TensorId Add(Tensor tensor, StageNote note = {});
  TensorId AddPrepared(Tensor tensor, StageNote note = {});
  TensorId AddBefore(TensorId reader, Tensor tensor, StageNote note = {});
  // Whether it is a map that no reader gathers from, or would grow too large by.
  bool CanInline(TensorId id) const;
  // Substitutes a map into its readers, and takes it out of the order.
  void Inline(TensorId id);

  // What an extent is at the point, and at least 1 if it depends on sizes.
  int64_t AtPoint(const Index& extent) const;
  bool IsConstant(TensorId id) const;
  std::optional<Contraction> ContractionOf(TensorId id) const;
  // Computes a prepared tensor from the operands.
  Subgraph Recipe(TensorId id) const;
};

}  // namespace hone

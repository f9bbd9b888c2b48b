#pragma once

#include <exception>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/onnx/shapes/sizes.h"

namespace hone::onnx {

// The blocks of the graph being built: which one is open, and what is known on the way to it.
class Flow {
 public:
  // Thrown by Decide. The node's scope then lowers the node once for each answer.
  struct Undecided : std::exception {
    explicit Undecided(Index condition) : condition(std::move(condition)) {}
    Index condition;
  };

  // A state to return to.
  struct Mark {
    BlockId block;
    size_t blocks;
    size_t sizes;
    size_t requirements;
    size_t decisions;
  };

  // Both must outlive the object.
  Flow(Graph& graph, Sizes& sizes) : graph_(graph), sizes_(sizes) {}

  BlockId current() const { return sizes_.block(); }
  BlockId next() const { return static_cast<BlockId>(graph_.blocks.size()); }
  Block& operator[](BlockId id) { return graph_.blocks[id]; }
  // Whether the open block may use what that block has.
  bool Sees(BlockId block) const { return graph_.Dominates(block, current()); }

  // Opens a block that follows this one in its body, or one that starts a body under it.
  BlockId Continue(BlockId dominator);
  BlockId StartBody(BlockId dominator);
  // Makes a body part of the one around it, since no run goes another way.
  void Dissolve(BlockId body);

  // Whether the condition is above 0. It must follow from the node's inputs and attributes alone,
  // so that it is the same when the node is lowered again.
  bool Decide(const Index& condition);
  // From here on, a run must meet the answer, or fail with the message.
  void Assume(const Index& condition, bool holds, std::string message);
  // Gives the first assumption since the mark its message.
  void Explain(const Mark& mark, std::string message) {
    graph_.requirements[mark.requirements].message = std::move(message);
  }

  // An equation of the inputs' sizes that both of a branch's bodies require holds outside them too.
  void RequireWhatBothDo(const Mark& mark, BlockId yes, BlockId no);

  // A formula of late sizes as a size of its own, to keep the formulas that use it short.
  Index Named(const Index& formula, const std::string& name);
  // A number from 0 to 2^48 that each run draws anew.
  Index Draw(int64_t stream, bool has_seed);

  // A size that was set for this key on the way here.
  std::optional<Index> Recall(uint64_t key) const;
  void Remember(uint64_t key, const Index& size) { remembered_[key] = size; }

  // The index in terms of the inputs' sizes, if they alone decide it.
  std::optional<Index> Foreseen(const Index& index) const;
  void Foresee(const Index& size, const Index& formula);

  Mark Here() const;
  // Forgets the blocks, sizes and requirements since the mark. Stages since then must not be used.
  void Rewind(const Mark& mark);

 private:
  struct Decision {
    Index condition;
    bool holds;
    BlockId block;
  };

  Graph& graph_;
  Sizes& sizes_;
  std::vector<Decision> decisions_;
  std::unordered_map<uint64_t, Index> remembered_;
  std::unordered_map<int, Index> foreseen_;  // by late size
};

// The id of an index that is just a size.
inline int IdOf(const Index& size) { return ExactSize(size)->id; }

}  // namespace hone::onnx

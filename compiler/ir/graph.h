#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"

namespace hone {

// An input or output as the model's user sees it.
struct Port {
  std::string name;
  TensorId tensor;
  std::vector<std::string> dim_names;  // one for each axis; "" where a size has no name
  Shape shape;                         // of an output, once its tensor may have another layout
};

// A number that is known only at run time: an extent of an input, or one that a block sets.
struct NamedSize {
  std::string name;  // empty if nothing uses the size
  Range range;
  std::vector<int64_t> typical;  // as the user gave them; may be empty
  BlockId block = 0;             // the first that has its value; 0 for an input's
  // For tuning, the likely value of one that a block sets, in terms of earlier sizes.
  Index guess;
  bool is_guess_exact = false;
  Expr formula;  // a better guess, where earlier sizes decide it by arithmetic that no Index has
};

// What the sizes must meet, besides their ranges, if a run is to go through the block.
struct Requirement {
  Index condition;  // >= 0
  std::string message;
  BlockId block = 0;
};

// A basic block: the stages that name it run, then it stores tensors and sets sizes, and then it
// picks the next block. A graph without control flow or sizes from data has just one.
struct Block {
  // Copies a tensor into a variable. The variable's elements before `first_element` stay.
  struct Store {
    TensorId variable;
    Port source;
    Index first_element;
    // If set, an int64 [steps, sequences] that says to which row of the variable each of the
    // source's rows goes. A variable's rows are in that order too.
    std::optional<Port> rows;
    bool clears_rest = false;  // whether each sequence's later rows become zeros
  };
  // Sets a size to the one element of an int64 tensor.
  struct Read {
    int size;
    Port source;
  };
  // Of several, each sees the sizes as they were before them all.
  struct Assignment {
    int size;
    Index value;
  };
  // Sets a size to the next number of a random stream. One with a seed repeats in every process.
  struct Draw {
    int size;
    int64_t stream;
    bool has_seed;
  };

  BlockId dominator = 0;       // the last block that has always run before it
  BlockId body = 0;            // the first block of its branch or loop body; 0 outside any
  std::optional<Index> trips;  // of a loop's first block, for tuning: how often it is likely to run

  std::vector<Store> stores;
  std::vector<Read> reads;
  std::vector<Assignment> assignments;
  std::vector<Draw> draws;
  Index condition = 1;  // if it is above 0, the next block follows
  BlockId otherwise = 0;
};

// An input that a context keeps from an output of its last run.
struct State {
  Port input;        // whose tensor is a variable
  int position = 0;  // among the model's inputs
  std::string output;
  Shape next_shape;
  int axis = 0;  // the variable has this one first, so that it can grow in place
};

// A node of the user's model, for reports.
struct SourceNode {
  std::string name;
  std::string op_type;
  bool allows_int8 = false;  // the file lets its product quantise the activations, block by block
};

// A whole model. A tensor reads only earlier ones. Any tensor may be an output, more than once.
struct Graph {
  using Body = std::function<Expr(const Indices& axes)>;
  using InnerBody = std::function<Expr(const Indices& axes, const Indices& inner)>;

  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::vector<NamedSize> sizes;   // by id
  std::vector<SourceNode> nodes;  // by id
  std::vector<Requirement> requirements;
  std::vector<Block> blocks = {{}};
  std::vector<std::vector<int64_t>> samples;  // the sizes of real requests, by id

  // Adding a tensor invalidates references to the others.
  const Tensor& operator[](TensorId id) const { return tensors[id]; }
  Tensor& operator[](TensorId id) { return tensors[id]; }
  int size() const { return static_cast<int>(tensors.size()); }

  TensorId Add(Tensor tensor);
  TensorId AddMap(Shape shape, const Body& value);

  Expr At(TensorId id, Indices indices) const;

  // Drops what always holds, or is required already.
  void Require(const Index& condition, const std::string& message, BlockId block = 0);

  // Calls `visit` with each port whose tensor must be in memory as it is defined, and the block
  // that takes it: the outputs, and the sources of stores and reads.
  void ForEachExit(const std::function<void(Port&, BlockId)>& visit);
  // Their tensors.
  std::vector<TensorId> Exits() const;

  // Whether two stages run equally often, so that the first may move to the second.
  bool InSameBody(TensorId a, TensorId b) const;
  // Whether a run that reaches `block` has been through `earlier`, and still has its values.
  bool Dominates(BlockId earlier, BlockId block) const;
  // The first block of the same body, on the way to this one, that has all the index's sizes.
  BlockId EarliestBlock(BlockId block, const Index& index) const;
};

// The tensors that a run needs, in order, and the inputs. Drops the stores to other variables.
std::vector<TensorId> LiveTensors(Graph& graph);

// Keeps only these tensors, in this order, in which each must follow those that it reads.
void KeepInOrder(Graph& graph, const std::vector<TensorId>& order);

}  // namespace hone

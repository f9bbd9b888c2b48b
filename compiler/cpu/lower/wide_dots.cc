#include "compiler/cpu/lower/wide_dots.h"

#include <algorithm>

namespace hone {
namespace {

class WideDotLowering {
 public:
  WideDotLowering(const Nest& nest, TensorId id, const StageSchedule& schedule, const DotPass& pass,
                  LoopBuilder& builder)
      : pass_(pass),
        builder_(builder),
        facts_(nest.facts[id]),
        dot_(*facts_.WideDot(schedule)),
        may_overflow_(nest.graph.notes[id].may_overflow),
        left_(facts_.contraction->left().stored),
        right_(facts_.contraction->right().stored),
        vector_axis_(schedule.vector_axis),
        last_(facts_.axis_count() - 1) {
    // A nibble can be the unsigned operand that x86 wants.
    if (dot_.right == TypeBit(DType::kUint4)) right_ = Cast(right_, DType::kUint8);
    // Past the last term the weights are zeros, and scratch has bytes to spare.
    may_read_on_ = std::ranges::all_of(facts_.accesses, [&](const StageFacts::Access& access) {
      if (access.operand != 1 - facts_.contraction->right_side()) return true;
      return access.strides[last_] == 0 ||
             (access.strides[last_] == 1 && IsByte(nest.graph.tensors[access.tensor].type) &&
              access.tensor >= nest.graph.operand_count);
    });
  }

  void Run() {
    for (int64_t first = 0; first < pass_.terms; first += dot_.terms()) {
      const int64_t terms = std::min<int64_t>(dot_.terms(), pass_.terms - first);
      if (dot_.expansion != DotExpansion::kBytePairs) {
        AddProducts(first, terms);
      } else if (!may_overflow_) {
        AddPairs(first, terms);
      } else {
        builder_.IfElse(
            IsSafe(first, terms), [&] { AddPairs(first, terms); },
            [&] { AddInLoop(first, terms); });
      }
    }
  }

 private:
  static Index Lane(int64_t count) { return Index::Variable(kLaneVariable, {0, count - 1}); }

  // The scalar element in the first lane, so many terms on.
  Element At(const Element& element, const Index& term) const {
    Element moved{.variables = element.variables};
    moved.variables[vector_axis_] = moved.variables[vector_axis_].Substitute(Indices{0});
    moved.variables[last_] = moved.variables[last_] + term;
    return moved;
  }

  // Any pair of weights is safe with activations below 128, as nearly all are after a ReLU.
  ValueId IsSafe(int64_t term, int64_t terms) {
    std::vector operands = {pass_.lower(may_overflow_, At(pass_.elements.front(), term))};
    if (dot_.chain > 1) {
      operands.push_back(builder_.Constant(Scalar::FromInteger(DType::kInt8, 0)));
      return builder_.Compute(Op::kEqual, DType::kBool, std::move(operands));
    }
    for (const Element& element : pass_.elements) {
      const ValueId word = Left(element, term, terms);
      if (std::ranges::count(operands, word) == 0) operands.push_back(word);
    }
    return builder_.Value({.action = Action::kDot,
                           .dot = DotStep::kPairsFit,
                           .type = DType::kBool,
                           .operands = std::move(operands)});
  }

  ValueId Left(const Element& element, const Index& term, int64_t terms) {
    Element word = At(element, term);
    word.lanes = dot_.depth;
    word.active =
        may_read_on_ ? dot_.depth : static_cast<int>(std::min<int64_t>(terms, dot_.depth));
    word.variables[last_] = word.variables[last_] + Lane(word.active);
    return pass_.lower(left_, word);
  }

  ValueId Right(const Element& element, const Index& term) {
    Element words = At(element, term);
    words.lanes = words.active = facts_.lanes * dot_.depth;
    words.variables[vector_axis_] = words.variables[vector_axis_] + Lane(words.lanes) / dot_.depth;
    words.variables[last_] = words.variables[last_] + Lane(words.lanes) % dot_.depth;
    return pass_.lower(right_, words);
  }

  void AddToSum(size_t i, DotStep step, std::vector<ValueId> operands) {
    const DType type = facts_.contraction->accumulator;
    operands.insert(operands.begin(), builder_.Read(pass_.accumulators[i], type, facts_.lanes));
    builder_.Write(pass_.accumulators[i], facts_.lanes,
                   builder_.Value({.action = Action::kDot,
                                   .dot = step,
                                   .type = type,
                                   .lanes = facts_.lanes,
                                   .operands = std::move(operands)}));
  }

  void AddProducts(const Index& term, int64_t terms) {
    for (size_t i = 0; i < pass_.elements.size(); ++i) {
      const ValueId a = Left(pass_.elements[i], term, terms);
      AddToSum(i, DotStep::kAddProducts, {a, Right(pass_.elements[i], term)});
    }
  }

  // In little code, since it seldom runs.
  void AddInLoop(int64_t first, int64_t terms) {
    builder_.For(0, terms / dot_.depth,
                 [&](const Index& step) { AddProducts(step * dot_.depth + first, dot_.depth); });
    const int64_t rest = terms % dot_.depth;
    if (rest > 0) AddProducts(first + terms - rest, rest);
  }

  void AddPairs(int64_t first, int64_t terms) {
    std::vector<ValueId> sums(pass_.elements.size());
    for (int64_t term = 0; term < terms; term += dot_.depth) {
      for (size_t i = 0; i < sums.size(); ++i) {
        const ValueId a = Left(pass_.elements[i], first + term, terms - term);
        const ValueId pairs =
            builder_.Value({.action = Action::kDot,
                            .dot = DotStep::kPairProducts,
                            .type = DType::kInt16,
                            .lanes = 2 * facts_.lanes,
                            .operands = {a, Right(pass_.elements[i], first + term)}});
        sums[i] = term == 0 ? pairs : builder_.Compute(Op::kAdd, DType::kInt16, {sums[i], pairs});
        if (term + dot_.depth >= terms) AddToSum(i, DotStep::kAddPairs, {sums[i]});
      }
    }
  }

  const DotPass& pass_;
  LoopBuilder& builder_;
  const StageFacts& facts_;
  const DotInstruction& dot_;
  const Expr& may_overflow_;
  Expr left_;
  Expr right_;
  int vector_axis_;
  int last_;
  bool may_read_on_ = false;
};

}  // namespace

void AddWideDots(const Nest& nest, TensorId id, const StageSchedule& schedule, const DotPass& pass,
                 LoopBuilder& builder) {
  WideDotLowering(nest, id, schedule, pass, builder).Run();
}

}  // namespace hone

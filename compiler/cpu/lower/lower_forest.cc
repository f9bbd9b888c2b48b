#include "compiler/cpu/lower/lower_forest.h"

#include <algorithm>

#include "base/integers.h"
#include "compiler/cpu/schedule/forest_loops.h"
#include "compiler/ir/forest.h"

namespace hone {
namespace {

using enum DType;

constexpr int64_t kWidestInScalars = 2;

class ForestLowering {
 public:
  ForestLowering(const Nest& nest, TensorId id, const StageSchedule& schedule,
                 const std::vector<Storage>& storage, LoopKernel& kernel, LoopBuilder& builder)
      : stage_(nest.graph.tensors[id]),
        id_(id),
        forest_(*ForestOf(stage_, nest.graph.tensors)),
        lanes_(nest.facts[id].lanes),
        loops_(*ForestLoopsOf(schedule, lanes_)),
        key_type_(stage_.term.type()),
        pitch_(forest_.width > kWidestInScalars ? RoundUp(forest_.width, lanes_) : forest_.width),
        storage_(storage),
        kernel_(kernel),
        builder_(builder) {}

  int64_t Run() {
    keys_ = Scratch(loops_.tile * forest_.columns);
    totals_ = Scratch(loops_.tile * pitch_);
    reached_ = Scratch(loops_.cell);
    const Index& rows = stage_.shape[0];
    const Index items = kernel_.steps.back().work_items = CeilDiv(rows, loops_.tile);
    const Index first =
        Index::Variable(kWorkItemVariable, {0, items.range().max - 1}) * loops_.tile;
    const Index count = builder_.Let(Min(rows - first, loops_.tile));
    cells_ = builder_.Let(CeilDiv(count, loops_.cell));
    CopyKeys(first);
    builder_.For(0, forest_.groups, [&](const Index& group) {
      builder_.For(0, cells_ * (loops_.cell * pitch_), [&](const Index& i) {
        Store(totals_, i, builder_.Constant(IdentityOf(stage_.reducer, stage_.type)));
      });
      const int64_t rest = forest_.trees % loops_.trees;
      builder_.For(0, forest_.trees / loops_.trees, [&](const Index& i) {
        TakeTrees(group * forest_.trees + i * loops_.trees, loops_.trees);
      });
      if (rest > 0) TakeTrees((group + 1) * forest_.trees - rest, rest);
      builder_.For(0, count, [&](const Index& row) {
        builder_.For(0, forest_.width, [&](const Index& i) {
          Store(id_, storage_[id_].Address({first + row, group, i}),
                builder_.Effect(Place(totals_, stage_.type, row * pitch_ + i)));
        });
      });
    });
    return scratch_bytes_;
  }

 private:
  int Scratch(int64_t elements) {
    kernel_.buffers.push_back({.byte_offset = scratch_bytes_, .elements = {elements, elements}});
    scratch_bytes_ += RoundUp(elements * ByteSize(key_type_), kCacheLineBytes);
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }

  // A sweep has a cell's rows side by side, and a walk a row's columns.
  Index KeyAt(const Index& cell, const Index& row, const Index& column) const {
    return cell * (loops_.cell * forest_.columns) +
           (loops_.sweeps ? column * loops_.cell + row : row * forest_.columns + column);
  }

  // The last row is repeated to fill its cell.
  void CopyKeys(const Index& first) {
    builder_.For(0, cells_, [&](const Index& cell) {
      builder_.For(0, loops_.cell, [&](const Index& row) {
        Element element{.variables = Indices(stage_.IterationShape().size())};
        element.variables[0] =
            builder_.Let(Min(first + cell * loops_.cell + row, stage_.shape[0] - 1));
        builder_.For(0, forest_.columns, [&](const Index& column) {
          element.variables[stage_.rank()] = column;
          Store(keys_, KeyAt(cell, row, column),
                LowerExpr(stage_.term, element, storage_, builder_));
        });
      });
    });
  }

  void TakeTrees(const Index& first, int64_t count) {
    const auto field = [&](int64_t tree, Forest::TreeField name) {
      return Wide(Entry((first + tree) * int64_t{Forest::kTreeFields} + int64_t{name}));
    };
    std::vector<ValueId> roots(count);
    for (int64_t tree = 0; tree < count; ++tree) roots[tree] = field(tree, Forest::kRoot);
    if (loops_.sweeps) {
      const Index begin = builder_.Let(field(0, Forest::kBegin), {0, forest_.splits});
      const Index end = builder_.Let(field(0, Forest::kEnd), {0, forest_.splits});
      return builder_.For(0, cells_, [&](const Index& cell) { Sweep(cell, roots[0], begin, end); });
    }
    ValueId deepest = builder_.Integer(1);
    for (int64_t tree = 0; tree < count; ++tree) {
      deepest = builder_.Compute(Op::kMax, kInt64, {deepest, field(tree, Forest::kDepth)});
    }
    const Index depth = builder_.Let(deepest, {1, forest_.depth});
    builder_.For(0, cells_, [&](const Index& cell) { Walk(cell, roots, depth); });
  }

  ValueId Step(ValueId node, const Index& keys) {
    const ValueId start =
        builder_.Compute(Op::kMul, kInt64, {node, builder_.Integer(forest_.fields)});
    const auto field = [&](Forest::NodeField name) {
      return Entry(forest_.origin() + name, start);
    };
    ValueId key = builder_.Value(Place(keys_, key_type_, keys, Wide(field(Forest::kColumn))));
    if (forest_.has_masks())
      key = builder_.Compute(Op::kAnd, key_type_, {key, field(Forest::kMask)});
    const ValueId is_high = builder_.Compute(Op::kLess, kBool, {field(Forest::kThreshold), key});
    // An address, since LLVM would turn a selection between two loads into a branch.
    return Wide(Entry(forest_.origin() + Forest::kLow,
                      builder_.Compute(Op::kAdd, kInt64, {start, Wide(is_high)})));
  }

  void Walk(const Index& cell, const std::vector<ValueId>& roots, const Index& depth) {
    std::vector<int> chains;  // by row, and then by tree
    const auto keys = [&](size_t chain) {
      return KeyAt(cell, static_cast<int64_t>(chain / roots.size()), 0);
    };
    for (size_t chain = 0; chain < loops_.cell * roots.size(); ++chain) {
      chains.push_back(builder_.NewAccumulator());
      builder_.Write(chains.back(), 1, Step(roots[chain % roots.size()], keys(chain)));
    }
    const auto step_all = [&] {
      for (size_t chain = 0; chain < chains.size(); ++chain) {
        builder_.Write(chains[chain], 1,
                       Step(builder_.Read(chains[chain], kInt64, 1), keys(chain)));
      }
    };
    if (loops_.steps == 0) {
      builder_.For(1, depth, [&](const Index&) { step_all(); });
    } else {
      builder_.While(CeilDiv(depth - 1, loops_.steps), [&] {
        for (int64_t step = 0; step < loops_.steps; ++step) step_all();
        // Leaves are negative.
        ValueId all = builder_.Integer(-1);
        for (const int chain : chains) {
          all = builder_.Compute(Op::kAnd, kInt64, {all, builder_.Read(chain, kInt64, 1)});
        }
        return builder_.Compute(Op::kLessEqual, kBool, {builder_.Integer(0), all});
      });
    }
    for (int64_t row = 0; row < loops_.cell; ++row) {
      std::vector<ValueId> leaves(roots.size());
      for (size_t tree = 0; tree < roots.size(); ++tree) {
        leaves[tree] = builder_.Read(chains[row * roots.size() + tree], kInt64, 1);
      }
      AddLeaves(cell * loops_.cell + row, leaves);
    }
  }

  void Sweep(const Index& cell, ValueId root, const Index& begin, const Index& end) {
    const Index lane = Index::Variable(kLaneVariable, {0, lanes_ - 1});
    std::vector<int> nodes(loops_.registers);
    for (int& vector : nodes) {
      vector = builder_.NewAccumulator();
      builder_.Write(vector, lanes_, Narrow(root));
    }
    builder_.For(begin, end, [&](const Index& split) {
      const auto field = [&](Forest::NodeField name) {
        return Entry(split * forest_.fields + (forest_.origin() + name));
      };
      const ValueId column = builder_.Compute(
          Op::kMul, kInt64, {Wide(field(Forest::kColumn)), builder_.Integer(loops_.cell)});
      for (int64_t i = 0; i < loops_.registers; ++i) {
        ValueId key = builder_.Value(
            Place(keys_, key_type_, KeyAt(cell, lane + i * lanes_, 0), column, lanes_));
        if (forest_.has_masks()) {
          key = builder_.Compute(Op::kAnd, key_type_, {key, field(Forest::kMask)});
        }
        const ValueId child =
            builder_.Compute(Op::kSelect, key_type_,
                             {builder_.Compute(Op::kLess, kBool, {field(Forest::kThreshold), key}),
                              field(Forest::kHigh), field(Forest::kLow)});
        const ValueId node = builder_.Read(nodes[i], key_type_, lanes_);
        const ValueId is_here =
            builder_.Compute(Op::kEqual, kBool, {node, Narrow(builder_.Integer(split))});
        builder_.Write(nodes[i], lanes_,
                       builder_.Compute(Op::kSelect, key_type_, {is_here, child, node}));
      }
    });
    for (int64_t i = 0; i < loops_.registers; ++i) {
      Store(reached_, lane + i * lanes_, builder_.Read(nodes[i], key_type_, lanes_));
    }
    builder_.For(0, loops_.registers, [&](const Index& vector) {
      for (int i = 0; i < lanes_; ++i) {
        const Index row = vector * lanes_ + i;
        AddLeaves(cell * loops_.cell + row,
                  {Wide(builder_.Effect(Place(reached_, key_type_, row)))});
      }
    });
  }

  void AddLeaves(const Index& row, const std::vector<ValueId>& leaves) {
    const auto add = [&](const Index& first, int lanes, int active) {
      const Index at = lanes == 1 ? first : first + Index::Variable(kLaneVariable, {0, lanes - 1});
      ValueId total =
          builder_.Effect(Place(totals_, stage_.type, row * pitch_ + at, kNoValue, lanes));
      for (const ValueId leaf : leaves) {
        Instruction values = Place(
            stage_.value->tensor, stage_.type, at + forest_.leaves * forest_.width,
            builder_.Compute(Op::kMul, kInt64, {leaf, builder_.Integer(forest_.width)}), lanes);
        values.active = active;
        total = builder_.Compute(OpOf(stage_.reducer), stage_.type,
                                 {total, builder_.Value(std::move(values))});
      }
      Store(totals_, row * pitch_ + at, total);
    };
    if (forest_.width <= kWidestInScalars) {
      for (int64_t i = 0; i < forest_.width; ++i) add(i, 1, 1);
      return;
    }
    builder_.For(0, forest_.width / lanes_,
                 [&](const Index& i) { add(i * lanes_, lanes_, lanes_); });
    const int rest = static_cast<int>(forest_.width % lanes_);
    if (rest > 0) add(forest_.width - rest, lanes_, rest);
  }

  static Instruction Place(int buffer, DType type, const Index& index, ValueId offset = kNoValue,
                           int lanes = 1) {
    return {.action = Action::kLoad,
            .type = type,
            .lanes = lanes,
            .active = lanes,
            .offset = offset,
            .slot = buffer,
            .index = index};
  }

  void Store(int buffer, const Index& index, ValueId value) {
    Instruction store = Place(buffer, builder_[value].type, index, kNoValue, builder_[value].lanes);
    store.action = Action::kStore;
    store.operands = {value};
    builder_.Effect(std::move(store));
  }

  ValueId Entry(const Index& index, ValueId offset = kNoValue) {
    return builder_.Value(Place(stage_.position->tensor, key_type_, index, offset));
  }
  ValueId As(DType type, ValueId value) {
    return builder_[value].type == type ? value : builder_.Compute(Op::kCast, type, {value});
  }
  ValueId Wide(ValueId value) { return As(kInt64, value); }
  ValueId Narrow(ValueId value) { return As(key_type_, value); }

  const Tensor& stage_;
  TensorId id_;
  Forest forest_;
  int lanes_;
  ForestLoops loops_;
  DType key_type_;
  int64_t pitch_;  // of a row's totals
  const std::vector<Storage>& storage_;
  LoopKernel& kernel_;
  LoopBuilder& builder_;
  int keys_ = -1;
  int totals_ = -1;
  int reached_ = -1;
  int64_t scratch_bytes_ = 0;
  Index cells_;  // in this tile
};

}  // namespace

int64_t LowerForest(const Nest& nest, TensorId id, const StageSchedule& schedule,
                    const std::vector<Storage>& storage, LoopKernel& kernel, LoopBuilder& builder) {
  return ForestLowering(nest, id, schedule, storage, kernel, builder).Run();
}

}  // namespace hone

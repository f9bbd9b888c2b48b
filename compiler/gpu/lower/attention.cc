// A block takes some queries through all the keys, a tile at a time. When a row's maximum grows,
// what has been summed under the old one is scaled down.

#include <cmath>

#include "compiler/gpu/lower/launches.h"
#include "compiler/gpu/lower/tiles.h"

namespace hone::gpu {
namespace {

constexpr DType kType = DType::kFloat32;

class AttentionLowering {
 public:
  explicit AttentionLowering(Block& block)
      : block_(block),
        stage_(block.work().stage),
        schedule_(block.work().schedule),
        form_(*block.work().launch.attention),
        across_(schedule_.columns / schedule_.part_columns),
        columns_(ColumnsOfBlock(form_, schedule_)),
        place_(block.Grid({form_.batch.count(), CeilDiv(form_.rows.count(), schedule_.rows),
                           CeilDiv(form_.columns.count(), columns_)})),
        queries_(block, kType, schedule_.rows, HeadDepth(form_)),
        keys_(block, kType, schedule_.columns, HeadDepth(form_)),
        weights_(block, kType, schedule_.rows, schedule_.columns),
        values_(block, kType, columns_, schedule_.columns),
        results_(block, kType, schedule_.part_rows, columns_ / across_, across_),
        variables_(stage_.rank() + 1) {
    form_.batch.Place(place_[0], variables_);
    for (const Index& row : results_.rows()) {
      rows_.push_back(block.Clamped(place_[1] * schedule_.rows + row, form_.rows.count()));
      maxima_.push_back(block.Accumulator(Number(-INFINITY)));
      totals_.push_back(block.Accumulator(Number(0)));
    }
  }

  void Run(const Tensor& sum) {
    Fill(queries_, form_.queries, place_[1] * schedule_.rows, 0);
    block_.For(0, CeilDiv(stage_.inner_shape[0], schedule_.columns),
               [&](const Index& pass) { AddKeys(pass * schedule_.columns); });
    std::vector<ValueId> totals;
    for (const int total : totals_) totals.push_back(block_.Read(total, kType, 1));
    totals = block_.AcrossTeam(totals, Op::kAdd, across_, 1);
    StoreSums(block_, results_, form_.rows, form_.columns, variables_, place_[1] * schedule_.rows,
              place_[2] * columns_, 0, [&](size_t row) {
                const ValueId total = IfHidden(block_.Read(maxima_[row], kType, 1),
                                               form_.may_hide_all ? 0 : NAN, totals[row]);
                block_.Hold(form_.sum, block_.Lower(sum.value, {}, total));
              });
  }

 private:
  ValueId Number(double value) { return block_.Constant(Scalar::FromDouble(kType, value)); }

  ValueId IfHidden(ValueId maximum, double then, ValueId otherwise) {
    const ValueId is_hidden =
        block_.Compute(Op::kEqual, DType::kBool, {maximum, Number(-INFINITY)});
    return block_.Compute(Op::kSelect, kType, {is_hidden, Number(then), otherwise});
  }

  ValueId Power(ValueId score, ValueId top) {
    return block_.Compute(Op::kExp, kType, {block_.Combine(Op::kSub, score, top)});
  }

  void Fill(const Tile& tile, const Side& side, const Index& first_line, const Index& first_term) {
    TileLoader loader(block_, tile, side, side.value, place_[0], first_line);
    loader.Fetch(first_term, 0, /*may_be_async=*/false);
    loader.Finish();
  }

  // Replaces the products by the scores, and gives the thread's maximum for each row.
  std::vector<ValueId> Score(Sums& scores, const Index& first_key) {
    const Index& keys = stage_.inner_shape[0];
    std::vector<ValueId> maxima;
    for (size_t row = 0; row < rows_.size(); ++row) {
      form_.rows.Place(rows_[row], variables_);
      maxima.push_back(block_.Read(maxima_[row], kType, 1));
      for (size_t column = 0; column < scores.columns().size(); ++column) {
        Indices variables = variables_;
        variables.back() = first_key + scores.columns()[column];
        const Expr score = Guard({keys - 1 - variables.back()}, Substitute(form_.score, variables),
                                 Constant(kType, -INFINITY));
        const ValueId value = block_.Lower(score, {}, scores.Read(row, column));
        scores.Write(row, column, value);
        maxima[row] = block_.Combine(Op::kMax, maxima[row], value);
      }
    }
    return maxima;
  }

  void AddKeys(const Index& first_key) {
    block_.Barrier();
    Fill(keys_, form_.keys, first_key, 0);
    Fill(values_, form_.values, place_[2] * columns_, first_key);
    block_.Barrier();
    Sums scores(block_, kType, schedule_.part_rows, schedule_.part_columns, across_);
    scores.AddProducts(queries_, keys_, 0);
    const std::vector<ValueId> maxima =
        block_.AcrossTeam(Score(scores, first_key), Op::kMax, across_, 1);
    for (size_t row = 0; row < rows_.size(); ++row) {
      const ValueId top = IfHidden(maxima[row], 0, maxima[row]);
      const ValueId scale = Power(block_.Read(maxima_[row], kType, 1), top);
      block_.Write(maxima_[row], 1, maxima[row]);
      ValueId total = block_.Combine(Op::kMul, block_.Read(totals_[row], kType, 1), scale);
      for (size_t column = 0; column < scores.columns().size(); ++column) {
        const ValueId weight =
            block_.Combine(Op::kMul, Power(scores.Read(row, column), top), Number(form_.factor));
        total = block_.Combine(Op::kAdd, total, weight);
        block_.Store(weights_.buffer, weights_.At(0, scores.rows()[row], scores.columns()[column]),
                     weight);
      }
      block_.Write(totals_[row], 1, total);
      for (size_t column = 0; column < results_.columns().size(); ++column) {
        results_.Write(row, column, block_.Combine(Op::kMul, results_.Read(row, column), scale));
      }
    }
    block_.Barrier();
    results_.AddProducts(weights_, values_, 0);
  }

  Block& block_;
  const Tensor& stage_;
  const StageSchedule& schedule_;
  const AttentionForm& form_;
  int across_;   // threads that share a row
  int columns_;  // of the result, in one block
  Indices place_;
  Tile queries_;
  Tile keys_;
  Tile weights_;
  Tile values_;
  Sums results_;
  Indices variables_;
  // By row of the thread.
  Indices rows_;
  std::vector<int> maxima_;
  std::vector<int> totals_;  // of its own columns
};

}  // namespace

void LowerAttention(Block& block, const StageGraph& graph) {
  AttentionLowering(block).Run(graph.tensors[block.work().launch.attention->sum]);
}

}  // namespace hone::gpu

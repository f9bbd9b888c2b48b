#include "compiler/gpu/lower/tiles.h"

#include <algorithm>

namespace hone::gpu {
namespace {

constexpr int kBankBytes = 128;     // of all the banks together
constexpr int kMostUnrolled = 512;  // multiply-adds

// An order of lines in which neighbours fill all the banks, when each has so many bytes touched.
Index Interleaved(const Index& number, int bytes) {
  if (bytes >= kBankBytes) return number;
  const int apart = bytes / kWidestAccess;
  const int together = kBankBytes / bytes;
  return number % together * apart + number / together % apart + number / 8 * 8;
}

bool IsZero(const Expr& expr) { return expr->op == Op::kConstant && expr->constant.bits() == 0; }

// Takes the guards that give zeros off an expression, and lists their conditions.
Expr Unguarded(Expr expr, Indices& conditions) {
  for (; expr->op == Op::kGuard && IsZero(expr->operands[1]); expr = Expr(expr->operands[0])) {
    conditions.insert(conditions.end(), expr->indices.begin(), expr->indices.end());
  }
  return expr;
}

}  // namespace

Tile::Tile(Block& block, DType type, int lines, int depth, int copies)
    : type(type),
      lines(lines),
      depth(depth),
      buffer(block.NewShared(type, At(copies, 0, 0).value())) {}

Index Tile::At(const Index& copy, const Index& line, const Index& term) const {
  return (copy * lines + line) * (depth + kWidestAccess / ByteSize(type)) + term;
}

TileLoader::TileLoader(Block& block, const Tile& tile, const Side& side, Expr value,
                       const Index& batch, const Index& first_line)
    : block_(block), tile_(tile), shape_(side.shape), value_(std::move(value)), batch_(batch) {
  int widest = ByteSize(tile.type);
  bool lies_along_lines = false;
  for (const Expr& load : LoadsIn(value_)) {
    if (!UsesVariable(load, 2)) continue;
    widest = std::max(widest, ByteSize(load.type()));
    lies_along_lines |= block.AddressOf(load).FactorOf(1) == 1;
  }
  if (IsContiguous(kWidestAccess / widest)) run_ = kWidestAccess / widest;
  const int runs = tile.depth / run_;
  for (int first = 0; first < tile.lines * runs; first += block.threads()) {
    Piece piece{.number = block.thread() + first};
    if (run_ == 1 && lies_along_lines) {
      // A warp has eight lines, which are a sector, and four terms.
      piece.line = piece.number / kWarp % (tile.lines / 8) * 8 + piece.number % 8;
      piece.term = piece.number / kWarp / (tile.lines / 8) * 4 + piece.number / 8 % 4;
    } else {
      piece.line = Interleaved(piece.number / runs, tile.depth * ByteSize(tile.type));
      piece.term = piece.number % runs * run_;
    }
    piece.source_line = block.Clamped(first_line + piece.line, shape_[1]);
    pieces_.push_back(std::move(piece));
  }
}

std::vector<Expr> TileLoader::RunAt(const Index& line, const Index& term, int length) const {
  std::vector<Expr> run;
  for (int i = 0; i < length; ++i) {
    run.push_back(Guard({shape_[2] - 1 - term}, Substitute(value_, Indices{batch_, line, term + i}),
                        Constant(tile_.type, 0)));
  }
  return run;
}

bool TileLoader::IsContiguous(int length) const {
  if (shape_[2] % length != 0) return false;
  const Indices axes = AxesOf({shape_[0], shape_[1], shape_[2] / length});
  return std::ranges::any_of(LoadsIn(value_), [&](const Expr& load) {
    const auto address = [&](int i) {
      return block_.AddressOf(load).Substitute(Indices{axes[0], axes[1], axes[2] * length + i});
    };
    return address(length - 1) == address(0) + (length - 1) && address(0) % length == 0;
  });
}

bool TileLoader::CopyAsync(std::span<const Expr> run, const Index& position) {
  if (run_ * ByteSize(tile_.type) != kWidestAccess) return false;
  Indices conditions;
  const Expr first = Unguarded(run[0], conditions);
  if (first->op != Op::kLoad || !first->operands.empty()) return false;
  for (int i = 1; i < run_; ++i) {
    Indices own;
    const Expr load = Unguarded(run[i], own);
    if (own != conditions || load->op != Op::kLoad || load->tensor != first->tensor ||
        block_.AddressOf(load) != block_.AddressOf(first) + i) {
      return false;
    }
  }
  ValueId holds = kNoValue;
  for (const Index& condition : conditions) {
    const ValueId one = block_.Holds(condition, 1);
    holds = holds == kNoValue ? one : block_.Combine(Op::kAnd, holds, one);
  }
  block_.Effect({.action = Action::kCopyAsync,
                 .type = tile_.type,
                 .predicate = holds,
                 .slot = tile_.buffer,
                 .source = first->tensor,
                 .index = position,
                 .limit = block_.AddressOf(first)});
  return true;
}

void TileLoader::Fetch(const Index& first_term, const Index& copy, bool may_be_async) {
  for (const Piece& piece : pieces_) {
    const Index exists = tile_.lines * tile_.depth / run_ - 1 - piece.number;
    const std::vector<Expr> run = RunAt(piece.source_line, first_term + piece.term, run_);
    const Index position = tile_.At(copy, piece.line, piece.term);
    bool is_copied = false;
    if (may_be_async && block_.target().has_async_copies()) {
      block_.If(exists, [&] { is_copied = CopyAsync(run, position); });
    }
    if (is_copied) continue;
    std::vector<ValueId> values;
    for (const Expr& element : run) values.push_back(block_.Lower(element));
    stores_.emplace_back([=, this] {
      block_.If(exists, [&] {
        for (int i = 0; i < run_; ++i) block_.Store(tile_.buffer, position + i, values[i]);
      });
    });
  }
}

void TileLoader::Finish() {
  for (const auto& store : std::exchange(stores_, {})) store();
}

Sums::Sums(Block& block, DType type, int part_rows, int part_columns, int across)
    : block_(block), type_(type) {
  const int down = block.threads() / across;
  // So that attention can store its weights without conflicts.
  const Index row = block.Let(down % 8 == 0 ? Interleaved(block.thread() / across, 4 * across)
                                            : block.thread() / across);
  for (int i = 0; i < part_rows; ++i) rows_.push_back(row + i * down);
  for (int i = 0; i < part_columns; ++i) columns_.push_back(block.thread() % across + i * across);
  Clear();
}

// Of each 16 x 8 sums, a thread has two neighbouring columns in two rows that are 8 apart.
Sums::Sums(Block& block, const StageSchedule& schedule) : block_(block), type_(DType::kFloat32) {
  const int across = schedule.columns / schedule.part_columns;
  const Index warp = block.thread() / kWarp;
  first_row_ = warp / across * schedule.part_rows;
  first_column_ = warp % across * schedule.part_columns;
  for (int i = 0; i < schedule.part_rows; i += 8) {
    rows_.push_back(*first_row_ + block.thread() % kWarp / 4 + i);
  }
  for (int i = 0; i < schedule.part_columns / 4; ++i) {
    columns_.push_back(first_column_ + block.thread() % 4 * 2 + (i / 2 * 8 + i % 2));
  }
  Clear();
}

void Sums::Clear() {
  accumulators_.resize(rows_.size() * columns_.size());
  for (int& sum : accumulators_)
    sum = block_.Accumulator(block_.Constant(Scalar::FromInteger(type_, 0)));
}

ValueId Sums::Read(size_t row, size_t column) {
  return block_.Read(accumulators_[row * columns_.size() + column], type_, 1);
}

void Sums::Write(size_t row, size_t column, ValueId value) {
  block_.Write(accumulators_[row * columns_.size() + column], 1, value);
}

void Sums::AddByThreads(const Tile& left, const Tile& right, const Index& copy,
                        const Index& first) {
  const auto run_of = [&](const Tile& tile, const Index& line) {
    std::vector<ValueId> run(kWidestAccess / ByteSize(type_));
    for (int i = 0; i < run.size(); ++i)
      run[i] = block_.Load(tile.buffer, type_, tile.At(copy, line, first + i));
    return run;
  };
  std::vector<std::vector<ValueId>> of_rows;
  for (const Index& row : rows_) of_rows.push_back(run_of(left, row));
  for (size_t column = 0; column < columns_.size(); ++column) {
    const std::vector<ValueId> of_column = run_of(right, columns_[column]);
    for (size_t row = 0; row < rows_.size(); ++row) {
      ValueId sum = Read(row, column);
      for (size_t i = 0; i < of_column.size(); ++i)
        sum = block_.MultiplyAdd(of_rows[row][i], of_column[i], sum);
      Write(row, column, sum);
    }
  }
}

void Sums::AddByWarps(const Tile& left, const Tile& right, const Index& copy, int first) {
  const auto parts_of = [&](ValueId four, DType type) {
    std::array<ValueId, 4> parts{};
    for (int i = 0; i < 4; ++i) {
      parts[i] =
          block_.Effect({.action = Action::kPart, .type = type, .operands = {four}, .source = i});
    }
    return parts;
  };
  // 16 lines of 16 terms: the upper and the lower lines of the first 8 terms, then of the others.
  const auto quarters = [&](const Tile& tile, const Index& line) {
    const Index lane = block_.thread() % kWarp;
    return parts_of(
        block_.Effect({.action = Action::kLoadMatrices,
                       .type = tile.type,
                       .slot = tile.buffer,
                       .index = tile.At(copy, line + lane % 16, lane / 16 * 8 + first)}),
        DType::kUint32);
  };
  const auto multiply = [&](size_t row, size_t column, std::vector<ValueId> operands) {
    for (int i = 0; i < 4; ++i)
      operands.insert(operands.begin() + i, Read(row + i / 2, column + i % 2));
    const auto sums = parts_of(block_.Effect({.action = Action::kMatrixProduct,
                                              .operands = std::move(operands),
                                              .constant = Scalar::FromBits(left.type, 0)}),
                               type_);
    for (int i = 0; i < 4; ++i) Write(row + i / 2, column + i % 2, sums[i]);
  };
  std::vector<std::array<ValueId, 4>> of_rows;
  for (int row = 0; row < rows_.size(); row += 2)
    of_rows.push_back(quarters(left, *first_row_ + 8 * row));
  for (int column = 0; column < columns_.size(); column += 4) {
    const auto b = quarters(right, first_column_ + 4 * column);
    for (size_t row = 0; row < rows_.size(); row += 2) {
      const auto& a = of_rows[row / 2];
      for (const int half : {0, 1}) {
        if (block_.target().sm >= 80) {
          multiply(row, column + 2 * half, {a[0], a[1], a[2], a[3], b[half], b[2 + half]});
        } else {
          for (const int k : {0, 2})
            multiply(row, column + 2 * half, {a[k], a[k + 1], b[k + half]});
        }
      }
    }
  }
}

void Sums::AddProducts(const Tile& left, const Tile& right, const Index& copy) {
  if (first_row_) {
    for (int first = 0; first < left.depth; first += 16) AddByWarps(left, right, copy, first);
    return;
  }
  const int run = kWidestAccess / ByteSize(type_);
  int unrolled = left.depth;
  while (unrolled % (2 * run) == 0 && unrolled * accumulators_.size() > kMostUnrolled)
    unrolled /= 2;
  block_.For(0, left.depth / unrolled, [&](const Index& pass) {
    for (int first = 0; first < unrolled; first += run)
      AddByThreads(left, right, copy, pass * unrolled + first);
  });
}

void StoreSums(Block& block, Sums& sums, const Axes& rows, const Axes& columns, Indices variables,
               const Index& first_row, const Index& first_column, const Index& part,
               const std::function<void(size_t row)>& enter_row) {
  const Indices& own = sums.columns();
  // Neighbours are stored together.
  const size_t run = own.size() > 1 && own[1] == own[0] + 1 && columns.count() % 2 == 0 ? 2 : 1;
  for (size_t i = 0; i < sums.rows().size(); ++i) {
    const Index row = first_row + sums.rows()[i];
    block.If(rows.count() - 1 - row, [&] {
      rows.Place(block.Clamped(row, rows.count()), variables);
      if (enter_row) enter_row(i);
      for (size_t j = 0; j < own.size(); j += run) {
        const Index column = first_column + own[j];
        block.If(columns.count() - 1 - column, [&] {
          std::vector<std::pair<Indices, ValueId>> elements;
          for (int k = 0; k < run; ++k) {
            columns.Place(column + k, variables);
            elements.emplace_back(
                variables, block.Lower(block.work().stage.value, variables, sums.Read(i, j + k)));
          }
          for (const auto& [at, value] : elements) block.StoreResult(at, value, part);
        });
      }
    });
  }
}

}  // namespace hone::gpu

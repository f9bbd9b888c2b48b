// The operands of a product in shared memory, and the sums that a thread makes of them.
#pragma once

#include "compiler/gpu/lower/block.h"

namespace hone::gpu {

// Each line has its terms side by side, and then a gap that moves the next one to other banks.
struct Tile {
  Tile(Block& block, DType type, int lines, int depth, int copies = 1);

  Index At(const Index& copy, const Index& line, const Index& term) const;

  DType type;
  int lines;
  int depth;
  int buffer;
};

// Fills a tile from one side of a product. Lines beyond the side repeat its last, and terms beyond
// it are zeros.
class TileLoader {
 public:
  // `value` is the side's, in the type of the tile.
  TileLoader(Block& block, const Tile& tile, const Side& side, Expr value, const Index& batch,
             const Index& first_line);

  // Starts to read the terms from this one on. Asynchronous copies are left uncommitted.
  void Fetch(const Index& first_term, const Index& copy, bool may_be_async);
  // Stores what has come through registers.
  void Finish();

 private:
  // A run of terms that one thread moves.
  struct Piece {
    Index number;
    Index line;  // of the tile
    Index term;
    Index source_line;
  };

  // The run's elements, for the side's line and first term.
  std::vector<Expr> RunAt(const Index& line, const Index& term, int length) const;
  bool IsContiguous(int length) const;
  bool CopyAsync(std::span<const Expr> run, const Index& position);

  Block& block_;
  const Tile& tile_;
  Shape shape_;
  Expr value_;
  Index batch_;
  int run_ = 1;
  std::vector<Piece> pieces_;
  std::vector<std::function<void()>> stores_;
};

// A thread's sums, as a matrix.
class Sums {
 public:
  // With multiply-adds: `across` threads share a row, and the parts are interleaved.
  Sums(Block& block, DType type, int part_rows, int part_columns, int across);
  // On tensor cores.
  Sums(Block& block, const StageSchedule& schedule);

  // Their places in the block's tile.
  const Indices& rows() const { return rows_; }
  const Indices& columns() const { return columns_; }

  ValueId Read(size_t row, size_t column);
  void Write(size_t row, size_t column, ValueId value);
  void AddProducts(const Tile& left, const Tile& right, const Index& copy);

 private:
  void Clear();
  void AddByThreads(const Tile& left, const Tile& right, const Index& copy, const Index& first);
  void AddByWarps(const Tile& left, const Tile& right, const Index& copy, int first);

  Block& block_;
  DType type_;
  Indices rows_;
  Indices columns_;
  std::vector<int> accumulators_;
  // Of a warp's part, on tensor cores.
  std::optional<Index> first_row_;
  Index first_column_;
};

// Stores the stage's elements for these sums, in a tile that starts at this row and column.
void StoreSums(Block& block, Sums& sums, const Axes& rows, const Axes& columns, Indices variables,
               const Index& first_row, const Index& first_column, const Index& part,
               const std::function<void(size_t row)>& enter_row = {});

}  // namespace hone::gpu

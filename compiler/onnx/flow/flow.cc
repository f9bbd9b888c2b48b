#include "compiler/onnx/flow/flow.h"

#include <algorithm>

#include "compiler/onnx/limits.h"

namespace hone::onnx {

BlockId Flow::Continue(BlockId dominator) {
  if (next() >= kMaxSizes) Unsupported("the model is over the limit of ", kMaxSizes, " blocks");
  sizes_.set_block(next());
  graph_.blocks.push_back({.dominator = dominator, .body = graph_.blocks[dominator].body});
  return current();
}

BlockId Flow::StartBody(BlockId dominator) {
  const BlockId id = Continue(dominator);
  return graph_.blocks[id].body = id;
}

void Flow::Dissolve(BlockId body) {
  const BlockId outer = graph_.blocks[graph_.blocks[body].dominator].body;
  for (Block& block : graph_.blocks) {
    if (block.body == body) block.body = outer;
  }
}

bool Flow::Decide(const Index& condition) {
  const Range bounds = sizes_.Bounds(condition);
  if (bounds.min > 0 || bounds.max <= 0) return bounds.min > 0;
  for (const Decision& decision : decisions_) {
    if (!Sees(decision.block)) continue;
    if (decision.condition == condition) return decision.holds;
    if (decision.condition == 1 - condition) return !decision.holds;
  }
  throw Undecided(condition);
}

void Flow::Assume(const Index& condition, bool holds, std::string message) {
  decisions_.push_back({condition, holds, current()});
  sizes_.Check(holds ? condition - 1 : -condition, std::move(message));
}

void Flow::RequireWhatBothDo(const Mark& mark, BlockId yes, BlockId no) {
  const std::vector since(graph_.requirements.begin() + static_cast<ptrdiff_t>(mark.requirements),
                          graph_.requirements.end());
  const auto is_required = [&](const Index& condition, BlockId body) {
    return std::ranges::any_of(since, [&](const Requirement& other) {
      return graph_.blocks[other.block].body == body && other.condition == condition;
    });
  };
  for (const auto& [zero, message, block] : since) {
    if (graph_.blocks[block].body != yes || zero.is_constant() || sizes_.IsLate(zero)) continue;
    if (!is_required(-zero, yes) || !is_required(zero, no) || !is_required(-zero, no)) continue;
    sizes_.Check(zero, message);
    sizes_.inputs().Equate(zero, message, graph_.blocks[current()].body != 0);
  }
}

Index Flow::Named(const Index& formula, const std::string& name) {
  if (!sizes_.IsLate(formula) || AtomCount(formula) <= 1) return formula;
  if (const std::optional<Index> known = Recall(formula.hash())) return *known;
  const Range bounds = sizes_.Bounds(formula);
  if (bounds.min == bounds.max) return bounds.min;
  const Index size = sizes_.AddLate(
      {.name = name,
       .range = {std::max(bounds.min, -2 * kMaxElements), std::min(bounds.max, 2 * kMaxElements)},
       .block = next(),
       .guess = formula,
       .is_guess_exact = true});
  graph_.blocks[current()].assignments.push_back({IdOf(size), formula});
  Continue(current());
  Remember(formula.hash(), size);
  Foresee(size, formula);
  return size;
}

Index Flow::Draw(int64_t stream, bool has_seed) {
  const Index size = sizes_.AddLate(
      {.name = "a random number", .range = {0, int64_t{1} << 48}, .block = next(), .guess = 1});
  graph_.blocks[current()].draws.push_back({IdOf(size), stream, has_seed});
  Continue(current());
  return size;
}

std::optional<Index> Flow::Recall(uint64_t key) const {
  const auto found = remembered_.find(key);
  if (found == remembered_.end() || !Sees(sizes_.BlockOf(found->second))) return std::nullopt;
  return found->second;
}

std::optional<Index> Flow::Foreseen(const Index& index) const {
  const Index early = index.SubstituteSizes([&](const Atom& size) {
    const auto found = foreseen_.find(size.id);
    return found != foreseen_.end() ? found->second : Index::Size(size.id, size.range);
  });
  return sizes_.IsLate(early) || !IsManageable(early) ? std::nullopt : std::optional(early);
}

void Flow::Foresee(const Index& size, const Index& formula) {
  if (const std::optional<Index> early = Foreseen(formula)) foreseen_[IdOf(size)] = *early;
}

Flow::Mark Flow::Here() const {
  return {current(), graph_.blocks.size(), graph_.sizes.size(), graph_.requirements.size(),
          decisions_.size()};
}

void Flow::Rewind(const Mark& mark) {
  std::erase_if(remembered_, [&](const auto& entry) { return IdOf(entry.second) >= mark.sizes; });
  std::erase_if(foreseen_, [&](const auto& entry) { return entry.first >= mark.sizes; });
  decisions_.resize(mark.decisions);
  graph_.requirements.resize(mark.requirements);
  graph_.sizes.resize(mark.sizes);
  graph_.blocks.resize(mark.blocks);
  Block& open = graph_.blocks[mark.block];
  open = {.dominator = open.dominator, .body = open.body, .trips = open.trips};
  sizes_.set_block(mark.block);
}

}  // namespace hone::onnx

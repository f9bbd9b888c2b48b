#pragma once

#include <optional>
#include <vector>

#include "compiler/cpu/schedule/nest.h"

namespace hone {

// The groups of settings that a search changes together.
enum class Knob : uint8_t { kRegisters, kUnroll, kOrder, kTile, kBlock, kPacking };
inline constexpr Knob kKnobs[] = {Knob::kPacking, Knob::kBlock,     Knob::kTile,
                                  Knob::kOrder,   Knob::kRegisters, Knob::kUnroll};

// The choices that decide how a product's weights are packed.
struct Panel {
  int vector_axis = -1;
  int64_t vectors = 0;  // 0 where any number gives the same
};

// What is worth trying for one stage that runs.
class StageKnobs {
 public:
  StageKnobs(const Nest& nest, TensorId id, const Target& target, std::optional<Panel> panel = {});

  // Where a descent starts: the quickest register tile if memory were free, with nothing tiled.
  StageSchedule First(Placement placement) const;
  // The nearest schedule that fits the stage and the registers. Settings that change nothing are
  // reset, so that equal code has equal schedules.
  StageSchedule Normalize(StageSchedule schedule) const;
  // The normalised schedules that differ in this choice.
  std::vector<StageSchedule> Alternatives(const StageSchedule& schedule, Knob knob) const;

 private:
  struct RegisterTile {
    int vector_axis;
    std::vector<int64_t> counts;
    std::string_view dot;  // with which it fits in the registers
  };

  int64_t Cells(const StageSchedule& schedule, int axis) const;
  std::vector<int> VectorAxes() const;
  void AddRegisterTiles(int vector_axis, std::string_view dot);
  const RegisterTile& Nearest(const StageSchedule& schedule) const;
  void NormalizeReduction(StageSchedule& schedule) const;
  int64_t NormalBlock(const StageSchedule& schedule) const;
  void NormalizeOrder(StageSchedule& schedule) const;
  std::vector<StageSchedule> Variations(const StageSchedule& schedule, Knob knob) const;
  std::vector<StageSchedule> CacheTiles(const StageSchedule& schedule) const;

  const Nest& nest_;
  TensorId id_;
  const Tensor& stage_;
  const StageFacts& facts_;
  const Target& target_;
  std::optional<Panel> panel_;  // that all register tiles must have
  std::vector<RegisterTile> register_tiles_;
};

}  // namespace hone

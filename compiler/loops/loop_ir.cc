#include "compiler/loops/loop_ir.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

std::string Place(const Instruction& instruction) {
  std::string text = absl::StrCat("b", instruction.slot, "[", instruction.index.ToString());
  if (instruction.offset != kNoValue) absl::StrAppend(&text, " + v", instruction.offset);
  return text + "]";
}

std::string Head(const Instruction& instruction) {
  const std::string index = instruction.index.ToString();
  switch (instruction.action) {
    case Action::kConstant:
      return absl::StrCat(instruction.constant.AsDouble());
    case Action::kIndex:
      return index;
    case Action::kHolds:
      return index + " >= 0";
    case Action::kCompute:
      return std::string(OpName(instruction.op));
    case Action::kDot:
      return std::array{"dot", "pair products", "add pairs",
                        "pairs fit"}[static_cast<int>(instruction.dot)];
    case Action::kElse:
      return "else";
    case Action::kReduceLanes:
      return "across " + std::string(OpName(instruction.op));
    case Action::kCheckIndex:
      return "check " + index;
    case Action::kLoad:
      return Place(instruction);
    case Action::kStore:
      return Place(instruction) + " =";
    case Action::kPrefetch:
      return "prefetch " + Place(instruction);
    case Action::kRequire:
      return "require";
    case Action::kRead:
      return absl::StrCat("a", instruction.slot);
    case Action::kWrite:
      return absl::StrCat("a", instruction.slot, " =");
    case Action::kSort:
      return absl::StrCat(Place(instruction), " = sort b", instruction.source);
    case Action::kStrand:
      return "strand";
    case Action::kLet:
      if (!instruction.operands.empty()) {
        return absl::StrCat("i", instruction.slot, " = v", instruction.operands[0]);
      }
      return absl::StrCat("i", instruction.slot, " = ", index);
    case Action::kFor:
      return absl::StrCat("for i", instruction.slot, " in ", index, " .. ",
                          instruction.limit.ToString());
    case Action::kBarrier:
      return "barrier";
    case Action::kShuffle:
      return absl::StrCat("shuffle ", instruction.source);
    case Action::kCopyAsync:
      return absl::StrCat(Place(instruction), " = async b", instruction.source, "[",
                          instruction.limit.ToString(), "]");
    case Action::kCommitCopies:
      return "commit";
    case Action::kAwaitCopies:
      return absl::StrCat("await ", instruction.source);
    case Action::kLoadMatrices:
      return "matrices " + Place(instruction);
    case Action::kMatrixProduct:
      return "mma";
    case Action::kPart:
      return absl::StrCat("part ", instruction.source);
    case Action::kEnd:
      break;
  }
  return "end";
}

bool IsAnyOf(Action action, std::initializer_list<Action> actions) {
  return std::ranges::count(actions, action) > 0;
}

std::string Line(const Instruction& instruction, ValueId id) {
  using enum Action;
  std::string text;
  if (IsAnyOf(instruction.action,
              {kConstant, kIndex, kHolds, kCompute, kDot, kReduceLanes, kCheckIndex, kLoad, kRead,
               kShuffle, kLoadMatrices, kMatrixProduct, kPart})) {
    absl::StrAppend(&text, "v", id, ": ", std::string(DTypeName(instruction.type)));
    if (instruction.lanes > 1) absl::StrAppend(&text, "x", instruction.lanes);
    text += " = ";
  }
  text += Head(instruction);
  for (const ValueId operand : instruction.operands) absl::StrAppend(&text, " v", operand);
  const bool partial = IsAnyOf(instruction.action, {kCheckIndex, kLoad, kStore}) &&
                       instruction.active < instruction.lanes;
  if (partial) absl::StrAppend(&text, " first ", instruction.active);
  if (instruction.predicate != kNoValue) absl::StrAppend(&text, " if v", instruction.predicate);
  return text;
}

}  // namespace

std::string ToText(const LoopKernel& kernel) {
  std::string text;
  for (const LoopStep& step : kernel.steps) {
    absl::StrAppend(&text, "parallel i", kWorkItemVariable, " in 0 .. ", step.work_items.ToString(),
                    "\n");
    size_t depth = 1;
    for (ValueId id = 0; id < step.instructions.size(); ++id) {
      const Instruction& instruction = step.instructions[id];
      if (instruction.action == Action::kEnd) {
        --depth;
        continue;
      }
      const size_t level = instruction.action == Action::kElse ? depth - 1 : depth;
      absl::StrAppend(&text, std::string(2 * level, ' '), Line(instruction, id), "\n");
      if (instruction.action == Action::kFor) ++depth;
    }
  }
  return text;
}

}  // namespace hone

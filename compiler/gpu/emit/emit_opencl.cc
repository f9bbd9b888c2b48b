#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/emit/opencl_arithmetic.h"

namespace hone::gpu {
namespace {

using absl::StrCat;

const char* IntegerType(bool is_narrow) { return is_narrow ? "int" : "long"; }

std::string TextOf(const Index& index);

std::string TextOf(const Atom& atom) {
  if (atom.is_leaf()) return StrCat(atom.kind == Atom::Kind::kSize ? "n" : "i", atom.id);
  const char* type = IntegerType(FitsInt32(atom));
  const bool divides = atom.kind == Atom::Kind::kDiv || atom.kind == Atom::Kind::kMod;
  const std::string a = StrCat("(", type, ")", TextOf(atom.left));
  // A size may be 0 under a guard that is not taken.
  const std::string b = StrCat("(", type, ")", TextOf(divides ? Max(atom.right, 1) : atom.right));
  const bool is_natural = atom.left.range().min >= 0;
  const char* pattern = atom.kind == Atom::Kind::kMin       ? "min($0, $1)"
                        : atom.kind == Atom::Kind::kMax     ? "max($0, $1)"
                        : atom.kind == Atom::Kind::kProduct ? "($0 * $1)"
                        : atom.kind == Atom::Kind::kDiv
                            ? (is_natural ? "($2)((u$2)$0 / (u$2)$1)" : "hone_floor_div($0, $1)")
                            : (is_natural ? "($2)((u$2)$0 % (u$2)$1)" : "(($0 % $1 + $1) % $1)");
  return absl::Substitute(pattern, a, b, type);
}

std::string TextOf(const Index& index) {
  const char* type = IntegerType(FitsInt32(index));
  const char* suffix = FitsInt32(index) ? "" : "L";
  std::string text = "(";
  for (const auto& [factor, atom] : index.terms()) {
    absl::StrAppend(&text, "(", type, ")", TextOf(*atom),
                    factor == 1 ? "" : StrCat(" * ", factor, suffix), " + ");
  }
  return StrCat(text, index.offset(), suffix, ")");
}

class StepWriter {
 public:
  StepWriter(const LoopKernel& kernel, const LoopStep& step) : kernel_(kernel), step_(step) {}

  std::string Write(const std::string& symbol) {
    for (ValueId id = 0; id < step_.instructions.size(); ++id) Write(id);
    std::string text = StrCat("\nkernel __attribute__((reqd_work_group_size(", step_.threads,
                              ", 1, 1)))\nvoid ", symbol, "(");
    for (int i = 0; i <= kernel_.sizes_argument; ++i)
      absl::StrAppend(&text, "global char* p", i, ", long o", i, ", ");
    text += "long call";
    for (int i = 0; i < SizeCount(kernel_); ++i) absl::StrAppend(&text, ", long n", i);
    text += ") {\n  const int i0 = get_local_id(0);\n  const int i1 = get_group_id(0);\n";
    for (const auto& [name, declaration] : declarations_)
      absl::StrAppend(&text, "  ", declaration, ";\n");
    return StrCat(text, body_, "}\n");
  }

 private:
  void Line(const std::string& line) {
    absl::StrAppend(&body_, std::string(2 * depth_, ' '), line, "\n");
  }

  std::string Element(const Instruction& access) {
    const LoopBuffer& buffer = kernel_.buffers[access.slot];
    const std::string name = StrCat("b", access.slot);
    const char* type = OpenClType(access.type);
    declarations_[name] =
        buffer.argument == LoopBuffer::kThreadScratch
            ? absl::Substitute("local $0 $1[$2] __attribute__((aligned(16)))", type, name,
                               buffer.elements.max)
            : absl::Substitute("global $0* $1 = (global $0*)(p$2 + o$2 + $3)", type, name,
                               buffer.argument, TextOf(buffer.byte_offset));
    return StrCat(name, "[", TextOf(access.index),
                  access.offset == kNoValue ? "" : StrCat(" + v", access.offset), "]");
  }

  std::string Accumulator(const Instruction& access) {
    const std::string name = StrCat("a", access.slot);
    declarations_[name] = StrCat(OpenClType(access.type), " ", name);
    return name;
  }

  // The first thread to fail fills in the status.
  std::string CheckIndex(const Instruction& check, const std::string& position) {
    const std::string extent = TextOf(check.index);
    const std::string outside = absl::Substitute("($0 < -$1 || $0 >= $1)", position, extent);
    declarations_["status"] =
        absl::Substitute("global long* status = (global long*)(p$0 + o$0)", kernel_.sizes_argument);
    Line(StrCat("if (", check.predicate == kNoValue ? "" : StrCat("v", check.predicate, " && "),
                outside, " && atomic_xchg((global int*)status, 1) == 0) {"));
    Line(absl::Substitute("  status[1] = call, status[2] = $0, status[3] = $1;", position, extent));
    Line("}");
    return absl::Substitute("$0 ? 0 : $1 < 0 ? $1 + $2 : $1", outside, position, extent);
  }

  void OpenLoop(const Instruction& loop) {
    const char* type = IntegerType(FitsInt32(loop.index) && FitsInt32(loop.limit));
    const bool repeats = (loop.limit - loop.index).range().max > 1;
    Line(loop.predicate != kNoValue
             ? StrCat("if (v", loop.predicate, ") {")
             : absl::Substitute(repeats ? "for ($0 i$1 = $2; i$1 < $3; ++i$1) {"
                                        : "if ($2 < $3) { const $0 i$1 = $2;",
                                type, loop.slot, TextOf(loop.index), TextOf(loop.limit)));
    ++depth_;
  }

  void Write(ValueId id) {
    const Instruction& instruction = step_.instructions[id];
    std::vector<std::string> operands;
    for (const ValueId operand : instruction.operands) operands.push_back(StrCat("v", operand));
    const auto define = [&](const std::string& value) {
      Line(StrCat("const ", OpenClType(instruction.type), " v", id, " = ", value, ";"));
    };
    switch (instruction.action) {
      case Action::kConstant:
        return define(OpenClConstant(instruction.constant));
      case Action::kIndex:
        return define(TextOf(instruction.index));
      case Action::kHolds:
        return define(TextOf(instruction.index) + " >= 0");
      case Action::kCompute:
        return define(OpenClOperation(instruction.op,
                                      step_.instructions[instruction.operands.back()].type,
                                      instruction.type, operands));
      case Action::kCheckIndex:
        return define(CheckIndex(instruction, operands[0]));
      case Action::kLoad: {
        const std::string value =
            Element(instruction) + (instruction.type == DType::kBool ? " != 0" : "");
        return define(instruction.predicate == kNoValue
                          ? value
                          : StrCat("v", instruction.predicate, " ? ", value, " : 0"));
      }
      case Action::kStore:
        return Line(StrCat(Element(instruction), " = ", operands[0], ";"));
      case Action::kRead:
        return define(Accumulator(instruction));
      case Action::kWrite:
        return Line(StrCat(Accumulator(instruction), " = ", operands[0], ";"));
      case Action::kLet:
        return Line(StrCat("const ", IntegerType(FitsInt32(instruction.index)), " i",
                           instruction.slot, " = ", TextOf(instruction.index), ";"));
      case Action::kFor:
        return OpenLoop(instruction);
      case Action::kElse:
        return Line("} else {");
      case Action::kEnd:
        --depth_;
        return Line("}");
      case Action::kBarrier:
        return Line("barrier(CLK_LOCAL_MEM_FENCE);");
      default:
        CheckFailed("an instruction that OpenCL lacks", __FILE__, __LINE__);
    }
  }

  const LoopKernel& kernel_;
  const LoopStep& step_;
  std::map<std::string, std::string> declarations_;  // by name
  std::string body_;
  size_t depth_ = 1;
};

}  // namespace

std::string EmitOpenCl(const LoopKernel& kernel, std::span<const std::string> symbols) {
  std::string steps;
  for (size_t i = 0; i < kernel.steps.size(); ++i)
    steps += StepWriter(kernel, kernel.steps[i]).Write(symbols[i]);
  const bool has_float64 = steps.find("double") != std::string::npos;
  return StrCat(has_float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                kOpenClPrelude, steps);
}

}  // namespace hone::gpu

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/random_schedule.h"

namespace hone {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

enum class Kind : uint8_t { kBytes, kSignedBytes, kNibbles, kBfloat16, kTwoActivations };

Subgraph Product(Kind kind, int rows, int columns, int depth, int headroom = 4) {
  const bool is_float = kind == Kind::kBfloat16;
  const char* left = kind == Kind::kSignedBytes || kind == Kind::kNibbles ? "int8" : "uint8";
  const char* right = kind == Kind::kNibbles ? "uint4" : "int8";
  const char* decoding = kind == Kind::kNibbles ? " e3 cast uint8 e2\n e4 constant uint8 15\n"
                                                  " e5 and e3 e4\n e6 cast int8 e5\n"
                                                : "";
  const int stored = kind == Kind::kNibbles ? 6 : 2;
  const char* sum = is_float ? "float32" : "int32";
  return ParseSubgraph(
             absl::StrCat("hone-subgraph 5\n",
                          headroom > 0 ? absl::StrCat("headroom ", headroom) : "",
                          absl::Substitute("\nt0 input $0 [$1]\nt1 $2 $3 [$4]\n",
                                           is_float ? "bfloat16" : left, rows * depth,
                                           kind == Kind::kTwoActivations ? "input" : "constant",
                                           is_float ? "bfloat16" : right, columns * depth),
                          absl::Substitute("t2 reduce $0 [$1,$2] sum [$3]\n e0 load t0 [$3*i0+i2]\n"
                                           " e1 cast $0 e0\n e2 load t1 [i1+$2*i2]\n$4"
                                           " e$6 cast $0 e$5\n e$7 mul e1 e$6\n e$8 acc $0\n"
                                           " term e$7\n value e$8\n",
                                           sum, rows, columns, depth, decoding, stored, stored + 1,
                                           stored + 2, stored + 3)))
      .value();
}

// Runs of the extremes, of small values and of any, so that both sides of a test for overflow run.
Bytes Operand(const Tensor& tensor, std::mt19937_64& random) {
  Bytes bytes = Bytes::Allocate(tensor.bytes());
  const uint64_t style = random() % 4;
  const int64_t extreme = std::array{0xff, 0x80, 0x7f}[random() % 3];
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    const auto any = static_cast<int64_t>(random() % 256);
    int64_t value = style == 0 ? any : style == 1 ? extreme : any % 33 - 16;
    if (style == 3 && random() % 64 == 0) value = std::array{0x80, 0x7f, 0x71}[random() % 3];
    if (style == 3 && tensor.type == kUint8) value = random() % 64 == 0 ? 0x81 + any / 2 : 0x7f;
    if (tensor.type == kUint4) value &= 15;
    // Whole numbers that bfloat16 holds, so its sums are exact too.
    Scalar::FromInteger(tensor.type, IsHalf(tensor.type) ? static_cast<int8_t>(value) : value)
        .Write(bytes.mutable_data(), i);
  }
  return bytes;
}

// Each lowers as the target would. Instructions that this CPU lacks become portable code.
std::vector<Target> TargetsWithEveryDot() {
  std::vector<Target> targets = TargetsThatRunHere();
  for (const char* name : {"x86-64-v3+avxvnni", "x86-64-v4+avx512vnni+avx512bf16",
                           "aarch64+dotprod", "aarch64+i8mm+bf16"}) {
    targets.push_back(HostAs(name));
  }
  return targets;
}

std::vector<std::string_view> DotsFor(const Subgraph& product, const Target& target) {
  std::vector<std::string_view> names;
  const Contraction contraction =
      ContractionOf(product.result(), product.tensors).value_or(Contraction());
  for (const DotInstruction& dot : WideDots(target.dots, contraction, product.headroom)) {
    names.push_back(dot.name);
  }
  return names;
}

TEST(Dot, ATargetTakesItsBestRowForSingleTerms) {
  const auto name = [](const char* target, DType sum) {
    return PlainDot(ResolveTarget(target)->dots, sum).name;
  };
  EXPECT_EQ(name("x86-64-v3", kFloat32), "vfmadd");
  EXPECT_EQ(name("aarch64", kFloat64), "fmla");
  EXPECT_EQ(name("x86-64-v2", kFloat32), "float mul, add");
  EXPECT_EQ(name("x86-64-v3", kInt32), "integer mul, add");
}

TEST(Dot, TheTargetAndTheWeightsDecideWhichAreTried) {
  const auto names = [](const char* target, Kind kind, int headroom) {
    return DotsFor(Product(kind, 8, 32, 64, headroom), *ResolveTarget(target));
  };
  EXPECT_THAT(names("znver3", Kind::kBytes, 0), ElementsAre("widened"));
  EXPECT_THAT(names("znver3", Kind::kBytes, 1), ElementsAre("vpmaddubsw", "widened"));
  EXPECT_THAT(names("znver3", Kind::kBytes, 2), ElementsAre("vpmaddubsw2", "vpmaddubsw"));
  EXPECT_THAT(names("znver3", Kind::kNibbles, 0), ElementsAre("vpmaddubsw8"));
  EXPECT_THAT(names("znver3", Kind::kBfloat16, 0), ElementsAre());
  EXPECT_THAT(names("znver4", Kind::kBfloat16, 0), ElementsAre("vdpbf16ps"));
  EXPECT_THAT(names("cascadelake", Kind::kBytes, 4), ElementsAre("vpdpbusd"));
  EXPECT_THAT(names("alderlake", Kind::kBytes, 4), ElementsAre("vpdpbusd"));
  EXPECT_THAT(names("neoverse-n1", Kind::kBytes, 4), ElementsAre("sdot"));
  EXPECT_THAT(names("neoverse-v1", Kind::kBytes, 4), ElementsAre("usdot"));
  EXPECT_THAT(names("cortex-a53", Kind::kBytes, 4), ElementsAre("widened"));
  EXPECT_FALSE(ResolveTarget("x86-64-v3+avx512vnni").ok());
  EXPECT_FALSE(ResolveTarget("x86-64-v4+dotprod").ok());
}

TEST(Dot, AKernelUsesTheInstructionWithoutSpillsAndNeedsItsFeatureOnlyThen) {
  const std::tuple<const char*, Kind, const char*, const char*> cases[] = {
      {"x86-64-v3+avxvnni", Kind::kBytes, "vpdpbusd", "+avxvnni"},
      {"cascadelake", Kind::kBytes, "vpdpbusd", "+avx512vnni"},
      {"cascadelake", Kind::kNibbles, "vpdpbusd", "+avx512vnni"},
      {"znver4", Kind::kBfloat16, "vdpbf16ps", "+avx512bf16"},
      {"neoverse-n1", Kind::kBytes, "sdot", "+dotprod"},
      {"neoverse-v1", Kind::kBytes, "usdot", "+i8mm"},
      {"neoverse-v1", Kind::kBfloat16, "bfdot", "+bf16"}};
  for (const auto& [name, kind, instruction, feature] : cases) {
    const Target target = *ResolveTarget(name);
    const Subgraph product = Product(kind, 96, 192, 256);
    std::string assembly;
    const IrDump dump = [&](std::string_view level, std::string_view text) {
      if (level == "assembly") assembly = text;
    };
    const Schedule schedule = ScheduleSpace(product, target, 1).Default();
    EXPECT_THAT(CompileKernel(product, schedule, target, "dot", dump)->features,
                ElementsAre(feature));
    EXPECT_THAT(assembly, HasSubstr(instruction)) << name;
    // Those of vectors: "zmm3, 64(%rsp)" or "str q3, [sp".
    EXPECT_THAT(assembly,
                testing::Not(testing::ContainsRegex("mm[0-9]+, -?[0-9]*\\(%rsp|q[0-9]+, \\[sp")))
        << name << " " << ToText(schedule);
    EXPECT_THAT(CompileKernel(product, PlainSchedule(product, target), target, "dot")->features,
                ElementsAre());
  }
}

TEST(Dot, NibblesStayPackedTwoToAByte) {
  const Target target = *ResolveTarget("x86-64-v3");
  const Subgraph product = Product(Kind::kNibbles, 5, 64, 128);
  const Schedule schedule = ScheduleSpace(product, target, 1).Default();
  EXPECT_LE(CompileKernel(product, schedule, target, "dot")->prepared.at(0).result().bytes(),
            72 * 128 / 2);
}

TEST(Dot, EveryInstructionGivesExactIntegers) {
  std::mt19937_64 random(0);
  const auto any_of = [&](std::initializer_list<int> sizes) {
    return std::data(sizes)[random() % sizes.size()];
  };
  std::set<std::string_view> seen;
  for (const Target& target : TargetsWithEveryDot()) {
    for (const Kind kind : {Kind::kBytes, Kind::kBytes, Kind::kBytes, Kind::kSignedBytes,
                            Kind::kNibbles, Kind::kBfloat16, Kind::kTwoActivations}) {
      const int depth =
          kind == Kind::kBfloat16 ? any_of({2, 26, 134}) : any_of({3, 13, 32, 67, 131});
      const Subgraph product = Product(kind, any_of({1, 5, 13}), any_of({17, 37, 71}), depth);
      const ScheduleSpace space(product, target, 1);
      for (const std::string_view dot : DotsFor(product, target)) {
        Schedule wanted = space.Default();
        wanted.stages[0].dot = dot;
        wanted.stages[0].vector_axis = 1;
        const Schedule schedule = Scramble(space, space.Adapt(wanted).value_or(wanted), random);
        ASSERT_EQ(schedule.stages[0].dot, dot);
        seen.insert(dot);
        const absl::StatusOr<CompiledKernel> kernel =
            CompileKernel(product, schedule, target, "dot");
        ASSERT_TRUE(kernel.ok()) << kernel.status();
        for (int round = 0; round < 8; ++round) {
          const std::vector operands = {Operand(product.tensors[0], random),
                                        Operand(product.tensors[1], random)};
          const absl::StatusOr<Bytes> actual =
              RunFenced(*kernel, product.result().bytes(), operands);
          ASSERT_TRUE(actual.ok()) << actual.status();
          ASSERT_TRUE(actual->view() == Interpret(product, operands).view())
              << target.name << "\n"
              << ToText(product) << ToText(schedule);
        }
      }
    }
  }
  EXPECT_THAT(seen, ElementsAre("bfdot", "sdot", "usdot", "vdpbf16ps", "vpdpbusd", "vpmaddubsw",
                                "vpmaddubsw2", "vpmaddubsw4", "vpmaddubsw8", "widened"));
}

}  // namespace
}  // namespace hone

#include <gtest/gtest.h>

#include "base/sha256.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/model.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

// Timings in a cache belong to one revision. When this fails, raise kCodegenRevision and add the
// new hashes at the end.
constexpr const char* kHashByRevision[] = {"", "672df1488eed7d3f", "2973340607428dc7",
                                           "c808cbda65ac0328"};
constexpr const char* kRangedHashByRevision[] = {"", "55d68fbe7df53c1f", "8823c503e38205fa",
                                                 "566e9fd31dd8c865"};

std::string IrOf(const Network& network, TensorId output, std::string_view schedule_text) {
  const Model model = *PlanModel(network.Finish({output}));
  const Subgraph subgraph = *ParseSubgraph(model.plan.tasks(0).subgraph());
  std::string ir;
  for (const char* target : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const auto kernel =
        CompileKernel(subgraph, *ParseSchedule(schedule_text), *ResolveTarget(target), "corpus",
                      [&](std::string_view stage, std::string_view text) {
                        if (stage == "llvm") ir += text;
                      });
    EXPECT_TRUE(kernel.ok()) << kernel.status() << "\n" << ToText(subgraph);
  }
  return ir;
}

TEST(Revision, ChangesWheneverTheGeneratedCodeDoes) {
  Network net(1);
  const TensorId rows = net.Input({7, 40});
  const TensorId image = net.Transpose(net.Input({6, 6, 16}), {2, 0, 1});
  std::string ir = IrOf(net, net.Unary(Op::kErf, net.MatMul(rows, net.Weight({40, 37}))),
                        "direct | whole vector=1 registers=3x2 tile=2x0 outer unroll=2 block=20 "
                        "pack=whole prefetch");
  ir += IrOf(net, net.MatMul(rows, net.Transpose(rows, {1, 0})),
             "direct | whole vector=1 registers=2x1 tile=0x0 pack=tile");
  ir += IrOf(net, net.Softmax(rows),
             "direct | tile vector=1 registers=1 unroll=2 | tile vector=1 registers=1x1 | tile "
             "vector=1 registers=1 | whole vector=1 registers=1x2 tile=1x0");
  ir += IrOf(net, net.Conv(image, 16, {}),
             "winograd2 | inline | tile vector=4 registers=4x4x1x1x1 | tile vector=4 "
             "registers=1x1x1x3x1 pack=whole | whole vector=2 registers=2x2x1 tile=1x0x0");
  ASSERT_EQ(std::size(kHashByRevision), kCodegenRevision + 1);
  EXPECT_EQ(Sha256Hex(ir).substr(0, 16), kHashByRevision[kCodegenRevision]);
}

TEST(Revision, ChangesWheneverTheCodeForRunTimeExtentsDoes) {
  Network net(1);
  const TensorId rows = net.Input({net.Size({1, 99}, 14), 8});
  std::string ir = IrOf(net, net.MatMul(rows, net.Weight({8, 32})),
                        "direct | whole vector=1 registers=3x1 tile=2x0 outer pack=whole prefetch");
  ir += IrOf(net, net.MatMul(rows, net.Transpose(rows, {1, 0})),
             "direct | whole vector=1 registers=2x2 tile=0x0 pack=tile");
  ASSERT_EQ(std::size(kRangedHashByRevision), kCodegenRevision + 1);
  EXPECT_EQ(Sha256Hex(ir).substr(0, 16), kRangedHashByRevision[kCodegenRevision]);
}

}  // namespace
}  // namespace hone

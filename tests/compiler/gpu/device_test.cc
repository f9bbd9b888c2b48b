// A worker's device, on the emulator with its clock turned on. No cache is involved.

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/sha256.h"
#include "compiler/gpu/backend.h"
#include "compiler/model.h"
#include "tests/compiler/gpu/run_on_gpu.h"
#include "tests/compiler/support/network.h"
#include "worker/batch_runner.h"
#include "worker/gpu/gpu_device.h"

namespace hone::gpu {
namespace {

std::unique_ptr<Device> OpenEmulator() {
  setenv("HONE_EMULATOR_CLOCK", "1", 1);
  return OpenGpuDevice(DescribeGpu("cuda", 0)->device_class(), 0).value();
}

std::string Product(const std::string& type, int offset = 0) {
  return "hone-subgraph 1\nt0 input float32 [4096]\nt1 constant " + type +
         " [4096]\nt2 reduce float32 [64,64] sum [64]\n e0 load t0 [64*i0+i2+" +
         std::to_string(offset) +
         "]\n e1 load t1 [i1+64*i2]\n e2 cast float32 e1\n e3 mul e0 e2\n e4 acc float32\n term "
         "e3\n value e4\n";
}

TEST(CudaDevice, CandidatesAreCheckedAtTheirOwnPrecisionAndTimed) {
  const std::unique_ptr<Device> device = OpenEmulator();
  v1::BatchRequest request;
  request.set_subgraph(Product("bfloat16"));
  request.set_baseline("threads block=64");
  request.add_candidates("mma rows=32 columns=32 depth=32 part-rows=16 part-columns=16 stages=3");
  request.add_candidates("attention rows=8 columns=16");
  const v1::BatchResult result = BatchRunner(*device, Watchdog(60)).Run(request).value();
  alarm(0);
  for (const v1::Trial& trial : {result.baseline(), result.trials(0)}) {
    EXPECT_EQ(trial.outcome(), v1::Trial::OUTCOME_OK) << trial.message();
    EXPECT_GT(trial.seconds(), 0);
  }
  EXPECT_EQ(result.trials(1).outcome(), v1::Trial::OUTCOME_REJECTED);
}

// The worker then blames the candidate, and starts another process.
TEST(CudaDevice, AKernelThatFaultsEndsItsProcess) {
  v1::BatchRequest request;
  request.set_subgraph(Product("float16", 1 << 28));
  request.set_baseline("threads block=64");
  EXPECT_EXIT(BatchRunner(*OpenEmulator(), Watchdog(60)).Run(request).IgnoreError(),
              testing::ExitedWithCode(1), "CUDA_ERROR_LAUNCH_FAILED");
}

// When the hash changes, raise kCodegenRevision unless it is still unreleased, and replace it here.
TEST(CudaAndOpenClRevision, CoversEachKindOfLaunch) {
  Network net(1);
  const TensorId x = net.Input({2, net.Size({1, 99}, 20), 16});
  const TensorId mixed = net.MatMul(net.Softmax(net.MatMul(x, net.Transpose(x, {0, 2, 1}))), x);
  const Model model =
      *PlanModel(net.Finish({net.LayerNorm(net.MatMul(mixed, net.Weight({16, 64})))}));
  std::vector<std::string> subgraphs = {Product("float16")};
  for (const v1::Plan::Task& task : model.plan.tasks()) subgraphs.push_back(task.subgraph());
  std::string code;
  for (const char* name : {"cuda:sm_75", "cuda:sm_80", "opencl:1.2"}) {
    const Target target = *ResolveTarget(name);
    for (const std::string& text : subgraphs) {
      const Subgraph subgraph = *ParseSubgraph(text);
      code += Compile(subgraph, MakeBackend(target)->SpaceOf(subgraph)->Seeds()[0], target).object;
    }
  }
  EXPECT_EQ(CodegenVersion(Api::kCuda), "cuda1-llvm19");
  EXPECT_EQ(Sha256Hex(code).substr(0, 12), "6aed7bfb0255");
}

}  // namespace
}  // namespace hone::gpu

// The checks that the other tests rely on do find faults.

#include <gmock/gmock.h>

#include "compiler/model.h"
#include "tests/compiler/gpu/run_on_gpu.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/network.h"
#include "worker/synthetic_inputs.h"

namespace hone::gpu {
namespace {

using testing::HasSubstr;

class Planted : public testing::Test {
 protected:
  Planted() {
    Network net(1);
    const Model model =
        *PlanModel(net.Finish({net.MatMul(net.Input({16, 40}), net.Input({40, 16}))}));
    product_ = *ParseSubgraph(model.plan.tasks(0).subgraph());
    operands_ = SyntheticOperands(product_);
    kernel_ =
        Compile(product_, "product rows=16 columns=16 depth=8 part-rows=2 part-columns=2 stages=2",
                TargetsToTest()[0]);
    EXPECT_LT(ScaledError(RunOnGpu(kernel_, result_bytes_, operands_).value(),
                          Interpret(product_, operands_)),
              1e-5);
  }

  void Replace(const std::string& right, const std::string& wrong) {
    ASSERT_THAT(kernel_.object, HasSubstr(right));
    kernel_.object.replace(kernel_.object.find(right), right.size(), wrong);
  }

  // What the emulator prints, or what Oclgrind logs.
  std::string Complaint() {
    testing::internal::CaptureStderr();
    const absl::Status status = RunOnGpu(kernel_, result_bytes_, operands_).status();
    EXPECT_FALSE(status.ok());
    return testing::internal::GetCapturedStderr() + status.ToString();
  }

  Subgraph product_;
  std::vector<Bytes> operands_;
  CompiledKernel kernel_;
  int64_t result_bytes_ = 4 * 16 * 16;
};

TEST_F(Planted, AMissingBarrierIsARace) {
  Replace(OpenClSeeds() > 0 ? "barrier(CLK_LOCAL_MEM_FENCE);" : "bar.sync \t0;", "");
  EXPECT_THAT(Complaint(), HasSubstr("race"));
}

TEST_F(Planted, OnCudaALaxWaitIsARace) {
  Replace("cp.async.wait_group 0;", "cp.async.wait_group 1;");
  EXPECT_THAT(Complaint(), HasSubstr("before its copy has landed"));
}

TEST_F(Planted, AWritePastTheResultIsFound) {
  result_bytes_ -= 4;
  EXPECT_THAT(Complaint(), testing::ContainsRegex("outside every allocation|Invalid write"));
}

TEST_F(Planted, AReadPastAnOperandIsFound) {
  operands_[0] = operands_[0].Slice(0, operands_[0].size() - 4);
  EXPECT_THAT(Complaint(), testing::ContainsRegex("outside every allocation|Invalid read"));
}

}  // namespace
}  // namespace hone::gpu

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/sha256.h"
#include "compiler/cpu/targets.h"
#include "server/jobs/file_store.h"
#include "server/jobs/job_state.h"
#include "server/jobs/job_store.h"
#include "server/leases/device_registry.h"
#include "server/leases/queue_measurer.h"
#include "worker/cpu/host.h"

namespace hone {
namespace {

using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  absl::StatusOr<v1::File> Add(std::string_view text) {
    return store_->Add([&] { return std::exchange(text, {}); });
  }
  bool Has(std::string_view text) { return store_->PathOf(Sha256Hex(text)).ok(); }

  ScratchFolder folder_ = *ScratchFolder::Create();
  std::unique_ptr<FileStore> store_ = *FileStore::Open(folder_.path(), /*max_bytes=*/10);
};

TEST_F(Files, CountsEqualFilesOnceAndRefusedOnesNotAtAll) {
  EXPECT_EQ(Add("abcd")->sha256(), Sha256Hex("abcd"));
  EXPECT_TRUE(Add("abcd").ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Add("1234567").status()));
  EXPECT_EQ(store_->bytes(), 4);
  store_.reset();
  EXPECT_EQ((*FileStore::Open(folder_.path(), 10))->bytes(), 4);
}

TEST_F(Files, BelongToOneServer) {
  EXPECT_THAT(FileStore::Open(folder_.path(), 10).status().ToString(), HasSubstr("another server"));
}

TEST_F(Files, AreSweptOnlyIfUnusedAndReleasedOrOld) {
  for (const char* text : {"a", "b", "c"}) ASSERT_TRUE(Add(text).ok());
  const auto in_use = [] { return std::set{Sha256Hex("a")}; };
  ASSERT_TRUE(store_->Sweep(in_use, {Sha256Hex("a"), Sha256Hex("b")}, absl::Hours(1)).ok());
  EXPECT_TRUE(Has("a") && !Has("b") && Has("c"));
  ASSERT_TRUE(store_->Sweep(in_use, {}, -absl::Hours(1)).ok());
  EXPECT_TRUE(Has("a") && !Has("c"));
  EXPECT_EQ(store_->bytes(), 1);
}

TEST(Devices, AClassHasTheRooflineOfItsFastestWorkerEvenAfterARestart) {
  const std::unique_ptr<Database> database = *Database::Open(":memory:");
  ASSERT_TRUE(JobStore(*database, 1).Load().ok());
  DeviceRegistry registry(*database, {});
  v1::RegisterRequest request;
  request.set_name("worker");
  *request.mutable_device() = DescribeDevice(*ResolveTarget("x86-64-v3"), 1);
  for (const double flops : {1e9, 5e9, 2e9}) {
    request.set_instance(std::to_string(flops));
    request.mutable_device()->mutable_roofline()->set_flops_per_second(flops);
    ASSERT_EQ(registry.Register(request).status(), absl::OkStatus());
  }
  DeviceRegistry restarted(*database, {});
  ASSERT_TRUE(restarted.Load().ok());
  for (DeviceRegistry* each : {&registry, &restarted}) {
    const QueueMeasurer job(*each->Queues().at(0), 0, absl::OkStatus);
    EXPECT_EQ(job.device().roofline().flops_per_second(), 5e9);
  }
}

class Jobs : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(jobs_.Load().ok()); }
  std::string Submit(const std::vector<std::string>& classes = {"one"}) {
    return jobs_.Submit({}, classes, absl::OkStatus)->id();
  }
  absl::Status SetState(const std::string& id, int run, v1::Job::State state) {
    return jobs_.Commit(id, [&](v1::Job& job) { job.mutable_runs(run)->set_state(state); });
  }
  v1::Job::State StateAfterRestart(const std::string& id) {
    JobStore restarted(*database_, 10);
    EXPECT_TRUE(restarted.Load().ok());
    return restarted.Get(id)->state();
  }

  std::unique_ptr<Database> database_ = *Database::Open(":memory:");
  JobStore jobs_{*database_, 10};
};

TEST_F(Jobs, FinishWhenTheirLastRunDoesAndThenNeverChange) {
  const std::string id = Submit({"one", "two"});
  ASSERT_TRUE(SetState(id, 0, v1::Job::STATE_FAILED).ok());
  EXPECT_EQ(jobs_.Get(id)->state(), v1::Job::STATE_PREPARING);
  ASSERT_TRUE(SetState(id, 1, v1::Job::STATE_SUCCEEDED).ok());
  jobs_.Fail(id, absl::CancelledError());
  EXPECT_EQ(StateAfterRestart(id), v1::Job::STATE_FAILED);
}

TEST_F(Jobs, ShowAFailureButNoSuccessThatTheDiskDidNotTake) {
  const std::string id = Submit();
  ASSERT_TRUE(database_->Script("PRAGMA query_only = ON").ok());
  const absl::Status cause = SetState(id, 0, v1::Job::STATE_SUCCEEDED);
  EXPECT_EQ(jobs_.Get(id)->state(), v1::Job::STATE_PREPARING);
  jobs_.Fail(id, cause);
  EXPECT_EQ(FromJobError(jobs_.Get(id)->error()), cause);
  ASSERT_TRUE(database_->Script("PRAGMA query_only = OFF").ok());
  jobs_.SaveFailures();
  EXPECT_EQ(StateAfterRestart(id), v1::Job::STATE_FAILED);
}

TEST_F(Jobs, KeepAnErrorThatIsNotUtf8) {
  const std::string id = Submit();
  jobs_.Fail(id, absl::InvalidArgumentError("node \xff is odd"));
  EXPECT_EQ(jobs_.Get(id)->error().message(), "node \uFFFD is odd");
}

TEST_F(Jobs, ExpireOnlyOnceFinishedAndNeverGiveAnIdAgain) {
  const std::string running = Submit();
  const std::string finished = Submit();
  jobs_.Fail(finished, absl::CancelledError());
  ASSERT_TRUE(jobs_.DeleteFinishedBefore(INT64_MAX).ok());
  EXPECT_EQ(StateAfterRestart(running), v1::Job::STATE_PREPARING);
  EXPECT_TRUE(absl::IsNotFound(jobs_.Get(finished).status()));
  EXPECT_NE(Submit(), finished);
}

TEST_F(Jobs, FromANewerHoneAreRefused) {
  ASSERT_TRUE(database_->Script("UPDATE fleet_version SET version = 2").ok());
  EXPECT_THAT(JobStore(*database_, 10).Load().ToString(), HasSubstr("newer Hone"));
}

}  // namespace
}  // namespace hone

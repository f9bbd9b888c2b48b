#include "server/leases/lease_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "server/leases/queue_measurer.h"

namespace hone {
namespace {

using testing::HasSubstr;
using Outcome = v1::Trial::Outcome;

constexpr absl::Duration kNow = absl::ZeroDuration();

v1::MeasureRequest Request(int64_t id) {
  v1::MeasureRequest request;
  request.set_id(id);
  request.mutable_batch()->set_baseline("baseline");
  request.mutable_batch()->add_candidates("candidate");
  return request;
}

v1::CompleteLeaseRequest Completion(const std::string& worker, const v1::Lease& lease,
                                    Outcome outcome = v1::Trial::OUTCOME_OK) {
  const auto fill = [](v1::Trial& trial, const char* schedule, Outcome how) {
    trial.set_schedule(schedule);
    trial.set_outcome(how);
    trial.set_seconds(how == v1::Trial::OUTCOME_OK ? 1 : 0);
  };
  v1::CompleteLeaseRequest completion;
  completion.set_worker(worker);
  completion.set_lease(lease.id());
  v1::MeasureResult& result = *completion.mutable_result();
  result.set_id(lease.request().id());
  fill(*result.mutable_batch()->mutable_baseline(), "baseline", v1::Trial::OUTCOME_OK);
  fill(*result.mutable_batch()->add_trials(), "candidate", outcome);
  return completion;
}

bool IsReady(const std::future<bool>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

class Queue : public testing::Test {
 protected:
  void AddWorker(const std::string& id) {
    v1::RegisterRequest request;
    request.set_name(id);
    queue_.Register(id, request);
  }
  v1::Lease Take(const std::string& worker) { return *queue_.Take(worker, kNow); }
  std::future<bool> Work(const std::string& worker, Outcome outcome = v1::Trial::OUTCOME_OK) {
    return *queue_.Complete(Completion(worker, Take(worker), outcome));
  }
  Outcome NextOutcome() { return job_.Next(kNow)->value().batch().trials(0).outcome(); }
  v1::WorkerStatus Status(int worker) { return queue_.Describe().workers(worker); }

  absl::Time now_;
  LeaseQueue queue_{{}, {.worker_timeout = absl::Seconds(10), .now = [this] { return now_; }}};
  QueueMeasurer job_{queue_, 0, absl::OkStatus};
};

TEST_F(Queue, AcknowledgesAResultOnlyAfterTheLoopHasStoredIt) {
  AddWorker("a");
  job_.Submit(Request(1));
  std::future<bool> stored = Work("a");
  EXPECT_EQ(job_.Next(kNow)->value().id(), 1);
  EXPECT_FALSE(IsReady(stored));
  EXPECT_EQ(*job_.Next(kNow), std::nullopt);
  EXPECT_TRUE(stored.get());
}

TEST_F(Queue, DoesNotAcknowledgeWhatTheDiskDidNotTake) {
  AddWorker("a");
  std::future<bool> stored;
  {
    QueueMeasurer job(queue_, 0, [] { return absl::ResourceExhaustedError("full"); });
    job.Submit(Request(1));
    stored = Work("a");
    ASSERT_TRUE(job.Next(kNow)->has_value());
    EXPECT_TRUE(absl::IsResourceExhausted(job.Next(kNow).status()));
  }
  EXPECT_FALSE(stored.get());
}

TEST_F(Queue, DeliversOneResultDespiteLateAndRepeatedOnes) {
  AddWorker("frozen");
  job_.Submit(Request(1));
  const v1::Lease first = Take("frozen");
  now_ += absl::Seconds(11);
  AddWorker("other");
  queue_.DropSilentWorkers();
  EXPECT_TRUE(absl::IsNotFound(queue_.Complete(Completion("frozen", first)).status()));
  AddWorker("frozen");
  EXPECT_EQ(Take("frozen").id(), 0) << "the retry belongs to a worker that has not tried";

  const v1::Lease second = Take("other");
  EXPECT_FALSE(queue_.Complete(Completion("frozen", first))->get());
  EXPECT_FALSE(IsReady(*queue_.Complete(Completion("other", second))));
  EXPECT_FALSE(queue_.Complete(Completion("other", second))->get());
  EXPECT_TRUE(job_.Next(kNow)->has_value());
  EXPECT_FALSE(job_.Next(kNow)->has_value());
}

TEST_F(Queue, LeasesAgainWhatNeverReachedItsWorker) {
  AddWorker("a");
  job_.Submit(Request(1));
  const v1::Lease lost = Take("a");
  const v1::Lease again = Take("a");
  EXPECT_EQ(again.request().id(), 1);
  EXPECT_NE(again.id(), lost.id());
}

TEST_F(Queue, TellsAWorkerToDropCancelledWork) {
  AddWorker("a");
  job_.Submit(Request(1));
  v1::HeartbeatRequest heartbeat;
  heartbeat.set_worker("a");
  heartbeat.set_lease(Take("a").id());
  EXPECT_TRUE(*queue_.Heartbeat(heartbeat));
  job_.CancelAll();
  EXPECT_FALSE(*queue_.Heartbeat(heartbeat));
}

TEST_F(Queue, SpendsTheBudgetOnlyWhileTheJobHasADevice) {
  EXPECT_EQ(job_.Elapsed(), kNow);
  job_.Submit(Request(1));
  now_ += absl::Hours(1);
  EXPECT_THAT(queue_.WaitingFor(), HasSubstr("a worker of class"));
  AddWorker("a");
  now_ += absl::Seconds(5);  // as if busy with another job
  EXPECT_EQ(job_.Elapsed(), kNow);
  Take("a");
  now_ += absl::Seconds(2);
  EXPECT_EQ(job_.Elapsed(), absl::Seconds(2));
  now_ += absl::Seconds(7);  // in silence
  queue_.Leave("a");
  now_ += absl::Hours(1);
  EXPECT_EQ(job_.Elapsed(), absl::Seconds(2));
}

TEST_F(Queue, SharesDeviceTimeByPriorityWhateverTheRequestsSize) {
  AddWorker("a");
  QueueMeasurer urgent(queue_, 1, absl::OkStatus);
  QueueMeasurer slow(queue_, 0, absl::OkStatus);
  for (int i = 0; i < 300; ++i) {
    job_.Submit(Request(1));
    urgent.Submit(Request(2));
    slow.Submit(Request(3));
  }
  std::map<int64_t, int> seconds;
  for (const absl::Time end = now_ + absl::Seconds(400); now_ < end;) {
    const v1::Lease lease = Take("a");
    const int cost = lease.request().id() == 3 ? 5 : 1;
    seconds[lease.request().id()] += cost;
    now_ += absl::Seconds(cost);
    ASSERT_TRUE(queue_.Complete(Completion("a", lease)).ok());
  }
  EXPECT_NEAR(seconds[1], 100, 5);
  EXPECT_NEAR(seconds[2], 200, 5);
  EXPECT_NEAR(seconds[3], 100, 5);
}

TEST_F(Queue, QuarantinesAWorkerWhoseFailuresOthersDoNotHave) {
  AddWorker("bad");
  AddWorker("good");
  for (int id = 1; id <= 3; ++id) {
    job_.Submit(Request(id));
    EXPECT_FALSE(Work("bad", v1::Trial::OUTCOME_WRONG).get());
    Work("good");
    EXPECT_EQ(NextOutcome(), v1::Trial::OUTCOME_OK);
  }
  EXPECT_EQ(Status(0).state(), v1::WorkerStatus::STATE_QUARANTINED);
  EXPECT_THAT(Status(0).last_fault(), HasSubstr("wrong outputs"));
  job_.Submit(Request(4));
  EXPECT_EQ(Take("bad").id(), 0);
  now_ += absl::Minutes(16);
  EXPECT_NE(Take("bad").id(), 0);
}

TEST_F(Queue, QuarantinesAWorkerThatKeepsFreezingDuringLeases) {
  job_.Submit(Request(1));
  for (int freeze = 0; freeze < 3; ++freeze) {
    AddWorker("a");
    ASSERT_NE(Take("a").id(), 0);
    now_ += absl::Seconds(11);
    queue_.DropSilentWorkers();
  }
  AddWorker("a");
  EXPECT_EQ(Status(0).state(), v1::WorkerStatus::STATE_QUARANTINED);
  EXPECT_THAT(Status(0).last_fault(), HasSubstr("stopped answering"));
}

TEST_F(Queue, BlamesNobodyForAFailureThatTwoWorkersShare) {
  AddWorker("a");
  AddWorker("b");
  job_.Submit(Request(1));
  Work("a", v1::Trial::OUTCOME_CRASHED);
  Work("b", v1::Trial::OUTCOME_CRASHED);
  EXPECT_EQ(NextOutcome(), v1::Trial::OUTCOME_CRASHED);
  EXPECT_EQ(Status(0).last_fault() + Status(1).last_fault(), "");
}

TEST_F(Queue, TurnsDownImpossibleTimings) {
  AddWorker("a");
  job_.Submit(Request(1));
  for (const double seconds : {0.0, -1.0, std::nan("")}) {
    v1::CompleteLeaseRequest completion = Completion("a", Take("a"));
    completion.mutable_result()->mutable_batch()->mutable_trials(0)->set_seconds(seconds);
    EXPECT_FALSE(queue_.Complete(completion)->get());
  }
  EXPECT_FALSE(job_.Next(kNow)->has_value());
  EXPECT_THAT(queue_.WaitingFor(), HasSubstr("not quarantined"));
}

TEST_F(Queue, FailsAJobWhoseRequestDefeatsEveryWorker) {
  job_.Submit(Request(1));
  for (char name = 'a'; name < 'a' + 8; ++name) {
    ASSERT_TRUE(job_.Next(kNow).ok());
    AddWorker({name});
    v1::CompleteLeaseRequest completion = Completion({name}, Take({name}));
    completion.set_error("no space for a child");
    EXPECT_FALSE(queue_.Complete(completion)->get());
  }
  EXPECT_THAT(job_.Next(kNow).status().ToString(), HasSubstr("no space for a child"));
}

TEST_F(Queue, DeliversEachResultOnceWithManyThreads) {
  constexpr int kRequests = 500;
  std::atomic<int> stored = 0;
  std::vector<std::jthread> workers;
  for (const std::string name : {"a", "b", "c", "d", "e", "f"}) {
    workers.emplace_back([&, name] {
      AddWorker(name);
      while (stored < kRequests) {
        const v1::Lease lease = *queue_.Take(name, absl::Milliseconds(10));
        if (lease.id() != 0) stored += queue_.Complete(Completion(name, lease))->get();
      }
    });
  }
  std::set<int64_t> seen;
  for (int submitted = 0; stored < kRequests;) {
    while (submitted < kRequests && submitted - seen.size() < job_.Capacity()) {
      job_.Submit(Request(++submitted));
    }
    if (const auto result = *job_.Next(absl::Milliseconds(10))) {
      EXPECT_TRUE(seen.insert(result->id()).second);
    }
  }
  EXPECT_EQ(seen.size(), kRequests);
}

}  // namespace
}  // namespace hone

#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "worker/cpu/test_bench.h"
#include "worker/output_check.h"

namespace hone {

// Compiles, checks and times batches in this process, which a candidate may bring down.
class BatchRunner {
 public:
  explicit BatchRunner(TestBench& bench) : bench_(bench) {}

  absl::StatusOr<v1::BatchResult> Run(const v1::BatchRequest& request);

  // Frees what it keeps between batches.
  void Forget() { fixtures_.clear(); }

 private:
  struct Runner;

  // What the batches of one subgraph share.
  struct Fixture {
    int64_t bytes() const;

    std::string text;
    Subgraph compiled;  // as it was sent
    Subgraph subgraph;  // at its point
    std::vector<Bytes> operands;
    std::optional<Bytes> expected;          // the first baseline's output, once spot-checked
    std::map<std::string, Bytes> prepared;  // by canonical text
    // By schedule: the last batch's baseline and winner, which the next is likely to have too.
    std::map<std::string, std::shared_ptr<const ReadyKernel>> kernels;
  };

  absl::StatusOr<Fixture*> FixtureFor(const v1::BatchRequest& request);
  void CompileAll(Fixture& fixture, std::vector<Runner>& runners);
  absl::Status Bind(Fixture& fixture, Runner& runner);
  absl::Status Check(Fixture& fixture, Runner& runner);
  Sample RunOnBench(const Runner& runner);
  void TimeAll(Fixture& fixture, std::vector<Runner>& runners, int64_t model_weight_bytes);

  TestBench& bench_;
  std::list<Fixture> fixtures_;  // the most recently used first
  GuardedBuffer output_;
  GuardedBuffer shared_scratch_;
  GuardedBuffer thread_scratch_;
};

}  // namespace hone

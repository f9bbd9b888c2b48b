// A back end that is no CPU, with a grammar and features of its own, under the whole tuning loop.

#include <gtest/gtest.h>

#include <cmath>
#include <deque>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "tests/tuner/fixtures.h"
#include "tests/worker/fake_device.h"
#include "tuner/choose.h"
#include "tuner/tune.h"
#include "worker/trial_runner.h"

namespace hone {
namespace {

// A schedule is "gears(N)". The back end believes in the fewest gears, and the device in 23.
constexpr int kMostGears = 40;
constexpr int kBestGears = 23;

std::string Gears(int64_t count) {
  return absl::StrCat("gears(", std::clamp<int64_t>(count, 1, kMostGears), ")");
}

absl::StatusOr<int> ParseGears(absl::string_view text) {
  int count = 0;
  if (absl::ConsumePrefix(&text, "gears(") && absl::ConsumeSuffix(&text, ")") &&
      absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMostGears) {
    return count;
  }
  return absl::InvalidArgumentError("not a number of gears");
}

class GearSpace : public Space {
 public:
  std::vector<std::string> Seeds() const override { return {Gears(1)}; }
  std::string Sample(std::mt19937_64& random) const override {
    return Gears(1 + static_cast<int64_t>(random() % kMostGears));
  }
  std::string Neighbour(const std::string& schedule, Reach /*reach*/,
                        std::mt19937_64& random) const override {
    return Gears(ParseGears(schedule).value() + (random() % 2 == 0 ? 1 : -1));
  }
  std::optional<std::string> Adapt(const std::string& foreign) const override {
    return ParseGears(foreign).ok() ? std::optional(foreign) : std::nullopt;
  }
  absl::StatusOr<Features> FeaturesOf(const std::string& schedule) const override {
    HONE_ASSIGN_OR_RETURN(const int count, ParseGears(schedule));
    const auto gears = static_cast<float>(count);
    return Features{.prior = 15 + gears / 1000, .stages = {{.values = {gears}}}};
  }
};

class GearBackend : public Backend {
 public:
  absl::StatusOr<std::unique_ptr<Backend>> ForClass(
      const v1::DeviceClass& /*other*/) const override {
    return std::make_unique<GearBackend>();
  }
  std::string codegen_version() const override { return "1-gears"; }
  FeatureSet feature_set() const override { return {.version = 1}; }
  std::unique_ptr<Space> SpaceOf(const Subgraph& /*subgraph*/) const override {
    return std::make_unique<GearSpace>();
  }
  absl::StatusOr<std::string> Canonical(const std::string& schedule) const override {
    HONE_ASSIGN_OR_RETURN(const int count, ParseGears(schedule));
    return Gears(count);
  }
  double RooflineSeconds(const Workload& /*work*/, const v1::Roofline& /*roofline*/,
                         int64_t /*model_weight_bytes*/) const override {
    return 0;
  }
  absl::StatusOr<CompiledKernel> Compile(const Subgraph& /*subgraph*/, const std::string& /*text*/,
                                         std::string_view /*name*/,
                                         const IrDump& /*dump*/) const override {
    return absl::UnimplementedError("its device interprets");
  }
};

// The worker's own checks and races, in this process.
class Gearbox : public Measurer {
 public:
  Gearbox() {
    description_.set_codegen_version(GearBackend().codegen_version());
    description_.mutable_device_class()->set_name("gearbox");
    description_.mutable_device_class()->set_target("gears");
  }

  const v1::Device& device() const override { return description_; }
  int Capacity() override { return 1; }
  void Submit(v1::MeasureRequest request) override { waiting_.push_back(std::move(request)); }
  void CancelAll() override { waiting_.clear(); }
  absl::Duration Elapsed() override { return now_; }
  absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration /*patience*/) override {
    if (waiting_.empty()) return std::nullopt;
    now_ += absl::Milliseconds(100);
    v1::MeasureResult result = runner_.Measure(waiting_.front());
    result.set_id(waiting_.front().id());
    waiting_.pop_front();
    return result;
  }

 private:
  FakeDevice device_{[](const Subgraph&, const std::string& text) -> absl::StatusOr<double> {
    HONE_ASSIGN_OR_RETURN(const int count, ParseGears(text));
    return 1e-3 * (1 + 0.1 * std::abs(count - kBestGears));
  }};
  TrialRunner runner_{device_};
  v1::Device description_;
  std::deque<v1::MeasureRequest> waiting_;
  absl::Duration now_;
};

v1::Plan SmallPlan(int64_t rows) {
  Network net(1);
  const TensorId x = net.Input({rows, 4});
  return PlanModel(net.Finish({net.MatMul(x, net.Weight({4, 3}))})).value().plan;
}

TEST(FakeBackend, IsTunedCachedAndWarmStartedLikeAnyOther) {
  const GearBackend backend;
  Gearbox gearbox;
  Cache cache = Cache::Open(":memory:").value();
  const v1::TuneSummary summary = Tune(SmallPlan(2), backend, gearbox, cache, {}).value();
  EXPECT_EQ(summary.subgraphs(0).choice().schedule(), Gears(kBestGears));
  EXPECT_EQ(summary.trials_failed(), 0);
  EXPECT_TRUE(summary.timed_whole_model());
  EXPECT_NEAR(summary.default_seconds() / summary.tuned_seconds(), 3.2, 1e-6);

  EXPECT_EQ(Tune(SmallPlan(2), backend, gearbox, cache, {})->trials(), 0);
  const v1::Choice similar =
      ChooseSchedules(SmallPlan(3), backend, gearbox.device(), cache)->front();
  EXPECT_EQ(similar.schedule(), Gears(kBestGears));
  EXPECT_EQ(similar.source(), v1::Choice::SOURCE_PREDICTED);
}

}  // namespace
}  // namespace hone

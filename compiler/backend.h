// The seam between the compiler and the search. Above it, a schedule is text in a grammar that only
// its back end knows, and a list of numbers for the cost model.
#pragma once

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compiled_kernel.h"
#include "compiler/ir/ir_dump.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// A schedule as the search sees it.
struct Features {
  struct Stage {
    float share = 1;            // of the prior's time; the shares add up to 1
    std::vector<float> values;  // equally many for all of a back end's stages
  };

  float prior = 0;  // the logarithm of the cycles that the back end's own model predicts
  std::vector<Stage> stages;
  double flops = 0;        // after the algorithm: Winograd needs fewer than the definition
  uint64_t family = 0;     // a schedule that is picked untimed has the default's
  uint64_t structure = 0;  // equal for schedules that kSameStructure neighbours connect
};

// What a back end's features mean to a cost model.
struct FeatureSet {
  int version = 0;              // trees that were trained on another do not load
  std::string_view pretrained;  // saved trees; may be empty
  // Whether those may pick a schedule that is never timed. They steer a search in any case.
  bool is_trusted = false;
};

// The schedules worth trying for one subgraph on one device class. All that it returns are valid
// and canonical, and those that it takes must be valid, unless a method says otherwise. Use each
// object from one thread at a time.
class Space {
 public:
  enum class Reach : uint8_t { kAnyChange, kSameStructure };

  virtual ~Space() = default;

  // Where a search starts: the default, and then the best of each other structure. Deterministic.
  virtual std::vector<std::string> Seeds() const = 0;
  virtual std::string Sample(std::mt19937_64& random) const = 0;
  // One that differs in one knob, or the schedule itself if there is none.
  virtual std::string Neighbour(const std::string& schedule, Reach reach,
                                std::mt19937_64& random) const = 0;
  // The nearest to any text from another subgraph, device class or version, if there is one.
  virtual std::optional<std::string> Adapt(const std::string& foreign) const = 0;
  // Takes any text, and fails if that cannot be compiled here.
  virtual absl::StatusOr<Features> FeaturesOf(const std::string& schedule) const = 0;
};

// The compiler for one device class. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // The same back end for another class. InvalidArgument if that is malformed, or not its kind.
  virtual absl::StatusOr<std::unique_ptr<Backend>> ForClass(const v1::DeviceClass& other) const = 0;
  // Timings hold for one version only. No two back ends share one.
  virtual std::string codegen_version() const = 0;
  virtual FeatureSet feature_set() const = 0;

  virtual std::unique_ptr<Space> SpaceOf(const Subgraph& subgraph) const = 0;
  // Checks the syntax alone. Unimplemented for a schedule that only an earlier version could
  // compile.
  virtual absl::StatusOr<std::string> Canonical(const std::string& schedule) const = 0;
  // The least time for this work, inside a model with so many bytes of weights.
  virtual double RooflineSeconds(const Workload& work, const v1::Roofline& roofline,
                                 int64_t model_weight_bytes) const = 0;

  // InvalidArgument if the schedule does not fit. The kernel's symbols start with `name`.
  virtual absl::StatusOr<CompiledKernel> Compile(const Subgraph& subgraph,
                                                 const std::string& schedule, std::string_view name,
                                                 const IrDump& dump) const = 0;
  // If the schedule's kernel may report unsuitable data, a schedule that suits all data.
  virtual std::optional<std::string> FallbackFor(const Subgraph& /*subgraph*/,
                                                 const std::string& /*schedule*/) const {
    return std::nullopt;
  }
};

}  // namespace hone

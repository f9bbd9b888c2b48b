#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/ir/dtype.h"
#include "compiler/ir/index/index.h"

struct HoneContext;
struct HoneModel;

namespace hone {

struct LibraryTensor {
  std::string name;
  DType type = DType::kFloat32;
  std::vector<int64_t> shape;  // -1 where the size has a range and is not yet set or found
  std::vector<std::string> dim_names;

  int64_t bytes() const;
};

struct LibraryState {
  LibraryTensor input;
  std::string output;
  size_t position = 0;  // among the model's inputs
};

struct LibraryDescription {
  std::vector<LibraryTensor> inputs;
  std::vector<LibraryTensor> outputs;
  std::vector<LibraryState> states;
  std::map<std::string, Range> ranges;                 // by the name of a size
  std::vector<std::map<std::string, int64_t>> points;  // that it is tuned for, the main one first
  std::string info;                                    // JSON, as in build_library.h
  size_t subgraph_count = 0;
  bool for_this_architecture = false;
};

// Reads a library of any architecture without running any of it. NotFound or InvalidArgument if the
// file is not a whole Hone library.
absl::StatusOr<LibraryDescription> DescribeLibrary(const std::filesystem::path& path);

// A copy of a built library, in this process with one context. Use it from one thread at a time.
class Library {
 public:
  // With 0 threads, the library's own default. Fails as DescribeLibrary does, and with
  // InvalidArgument if this machine cannot run the code.
  static absl::StatusOr<Library> Open(const std::filesystem::path& path, int threads = 0,
                                      int seed = 0, int gpu = 0);

  const std::vector<LibraryTensor>& inputs() const { return description_.inputs; }
  const std::vector<LibraryTensor>& outputs() const { return description_.outputs; }
  const std::string& info() const { return description_.info; }

  const LibraryDescription& description() const { return description_; }

  // From now on it has the model's own inputs, and its states as last outputs, which are sized by
  // data. For the tools that run single requests of any size.
  void ShowStateAsPorts();
  // Takes the states from among the inputs, which the calls with pointers do not do themselves.
  absl::Status LoadState(std::span<const void* const> inputs);
  // Dense tensors for all the states. With none, they become empty.
  absl::Status SetState(std::span<const std::vector<int64_t>> shapes,
                        std::span<const void* const> data);

  // Needed before a run if it has ranges. inputs() and outputs() then give these shapes.
  absl::Status SetShapes(std::span<const std::vector<int64_t>> input_shapes);

  // Whether only a run finds the output's shape. Its buffer must then be null.
  bool IsSizedByData(int output) const { return is_sized_by_data_[output]; }

  // InvalidArgument for a wrong number or size of inputs, or an index out of range. outputs() then
  // gives the shapes that it found.
  absl::StatusOr<std::vector<Bytes>> Run(std::span<const Bytes> inputs);
  // The same into the caller's buffers, whose sizes it trusts.
  absl::Status Run(std::span<const void* const> inputs, std::span<void* const> outputs);
  // Runs once and gives the seconds spent in each subgraph of the info, over all its calls.
  absl::StatusOr<std::vector<double>> Profile(std::span<const void* const> inputs,
                                              std::span<void* const> outputs);

 private:
  Library() = default;
  absl::Status CheckCounts(size_t inputs, size_t outputs) const;
  absl::Status StatusOf(int code) const;
  // Of entries for all inputs, those for the states, or else for the others.
  template <typename Entry>
  std::vector<Entry> Part(std::span<const Entry> all, bool of_states) const;
  absl::Status ReadState(std::span<Bytes> results);
  void ReadOutputShapes();
  void FindOutputsSizedByData();

  LibraryDescription description_;
  std::vector<bool> is_sized_by_data_;  // by output
  bool shows_state_ = false;
  const HoneModel* model_ = nullptr;
  std::shared_ptr<HoneContext> context_;  // keeps the library loaded
};

}  // namespace hone

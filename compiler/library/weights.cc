#include "compiler/library/weights.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/cpu/target.h"

namespace hone {
namespace {

// By buffer, the first constant with the same bytes. Ordering them reads only as far as the first
// difference, where hashing would read all the weights.
std::vector<int> FirstEqualConstants(const Model& model) {
  std::map<std::pair<size_t, std::string_view>, int> first;
  std::vector<int> result;
  result.reserve(model.constants.size());
  for (const Bytes& constant : model.constants) {
    const int buffer = static_cast<int>(result.size());
    result.push_back(first.try_emplace({constant.size(), constant.view()}, buffer).first->second);
  }
  return result;
}

// Joins pieces into whole huge pages, since the kernel caches a file in pages no larger than its
// writes. Otherwise the library would run in small pages until it was next read from the disk.
class PageWriter {
 public:
  PageWriter(const DraftFile& file, int64_t file_offset, int64_t bytes)
      : file_(file), file_offset_(file_offset), bytes_(bytes) {}

  // The pieces, padded to cache lines, must cover all the bytes. Any thread may add one.
  absl::Status Add(int64_t offset, std::string_view piece) {
    while (!piece.empty()) {
      const int64_t start = offset / kHugePage * kHugePage;
      const std::string_view part = piece.substr(0, start + kHugePage - offset);
      HONE_RETURN_IF_ERROR(file_.WriteAt(
          file_offset_ + start, part.size() == kHugePage ? part : Join(start, offset, part)));
      piece.remove_prefix(part.size());
      offset += std::ssize(part);
    }
    return absl::OkStatus();
  }

  bool IsComplete() const { return partial_.empty(); }

 private:
  struct Page {
    std::string bytes;
    int64_t filled = 0;
  };

  // The page if this part completes it, and otherwise nothing.
  std::string Join(int64_t start, int64_t offset, std::string_view part) {
    const std::lock_guard lock(mutex_);
    Page& page = partial_[start];
    page.bytes.resize(std::min(kHugePage, bytes_ - start));
    part.copy(&page.bytes[offset - start], part.size());
    page.filled += RoundUp(std::ssize(part), kCacheLineBytes);
    return page.filled < page.bytes.size() ? "" : std::move(partial_.extract(start).mapped().bytes);
  }

  const DraftFile& file_;
  int64_t file_offset_;
  int64_t bytes_;
  std::mutex mutex_;
  std::map<int64_t, Page> partial_;  // by start
};

}  // namespace

class Weights::Builder {
 public:
  Builder(const Model& model, Weights& weights)
      : model_(model), weights_(weights), first_equal_(FirstEqualConstants(model)) {}

  int64_t PlaceOperand(const v1::Plan::Operand& operand) {
    if (model_.plan.buffers(operand.buffer()).kind() != v1::Plan::Buffer::KIND_CONSTANT) {
      return kAbsent;
    }
    const int buffer = first_equal_[operand.buffer()];
    const Bytes& constant = model_.constants[buffer];
    return Place({"", {buffer}}, {.operands = {constant}}, static_cast<int64_t>(constant.size())) +
           operand.byte_offset();
  }

  int64_t PlacePrepared(const Subgraph& recipe, const v1::Plan::Call& call) {
    Key key = {ToText(recipe), {}};
    Piece piece{.recipe = &recipe, .operands = std::vector<Bytes>(call.operands_size())};
    const std::vector<std::vector<TensorId>> readers = ReadersOf(recipe.tensors);
    for (int i = 0; i < call.operands_size(); ++i) {
      if (readers[i].empty()) continue;
      const int buffer = first_equal_[call.operands(i).buffer()];
      const int64_t offset = call.operands(i).byte_offset();
      key.second.insert(key.second.end(), {buffer, offset});
      const Bytes& constant = model_.constants[buffer];
      piece.operands[i] = constant.Slice(offset, constant.size() - offset);
    }
    return Place(std::move(key), std::move(piece), recipe.result().bytes());
  }

 private:
  // A recipe's text, and the buffers and offsets that it reads.
  using Key = std::pair<std::string, std::vector<int64_t>>;

  int64_t Place(Key key, Piece piece, int64_t bytes) {
    piece.offset = weights_.bytes_;
    const auto [entry, is_new] = placed_.try_emplace(std::move(key), piece.offset);
    if (is_new) {
      weights_.pieces_.push_back(std::move(piece));
      weights_.bytes_ += RoundUp(bytes, kCacheLineBytes);
    }
    return entry->second;
  }

  const Model& model_;
  Weights& weights_;
  std::vector<int> first_equal_;
  absl::flat_hash_map<Key, int64_t> placed_;
};

Weights::Weights(const Model& model, std::span<const CompiledTask> tasks) {
  Builder builder(model, *this);
  const auto place = [&](int index, int task) {
    const v1::Plan::Call& call = model.plan.calls(index);
    const CompiledKernel& kernel = tasks[task].kernel;
    std::vector<int64_t>& offsets = offsets_[index].emplace_back();
    for (int i = 0; i < call.operands_size(); ++i) {
      if (const auto& borrowed = tasks[task].borrowed; borrowed && borrowed->operand == i) {
        offsets.push_back(
            builder.PlacePrepared(*borrowed->recipe, model.plan.calls(borrowed->call)));
        continue;
      }
      offsets.push_back(kernel.reads_operand[i] ? builder.PlaceOperand(call.operands(i)) : kAbsent);
    }
    for (const Subgraph& recipe : kernel.prepared) {
      offsets.push_back(builder.PlacePrepared(recipe, call));
    }
  };
  offsets_.resize(model.plan.calls_size());
  for (int i = 0; i < model.plan.calls_size(); ++i) {
    for (const v1::Plan::Variant& variant : VariantsOf(model.plan.calls(i)))
      place(i, variant.task());
  }
  usual_bytes_ = bytes_;
  for (int i = 0; i < model.plan.calls_size(); ++i) {
    if (const auto fallback = tasks[model.plan.calls(i).task()].fallback) place(i, *fallback);
  }
}

absl::Status Weights::WriteTo(const DraftFile& file, int64_t file_offset, int threads) const {
  PageWriter writer(file, file_offset, bytes_);
  const auto write = [&](int64_t index) -> absl::Status {
    const Piece& piece = pieces_[index];
    HONE_ASSIGN_OR_RETURN(const Bytes bytes, piece.recipe == nullptr
                                                 ? piece.operands[0]
                                                 : RunOnce(*piece.recipe, piece.operands));
    return writer.Add(piece.offset, bytes.view());
  };
  HONE_RETURN_IF_ERROR(ParallelFor(std::ssize(pieces_), threads, write));
  HONE_CHECK(writer.IsComplete());
  return absl::OkStatus();
}

}  // namespace hone

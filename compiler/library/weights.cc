#include "compiler/library/weights.h"

#include <map>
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
  return ParallelFor(std::ssize(pieces_), threads, [&](int64_t index) -> absl::Status {
    const Piece& piece = pieces_[index];
    HONE_ASSIGN_OR_RETURN(const Bytes bytes, piece.recipe == nullptr
                                                 ? piece.operands[0]
                                                 : RunOnce(*piece.recipe, piece.operands));
    return file.WriteAt(file_offset + piece.offset, bytes.view());
  });
}

}  // namespace hone

#include "compiler/library/program_tables.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "compiler/runtime/program.h"

namespace hone {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;
// From here on, the padding up to a huge page is a small share of the file.
constexpr int64_t kMinBytesForHugePages = 4 * kHugePage;

// Every field of the tables takes eight bytes, but for pairs of int32_t.
template <typename... Fields>
std::string Words(const Fields&... fields) {
  return (absl::StrCat(".quad ", fields, "\n") + ...);
}

std::string Pair(int64_t first, int64_t second) {
  return absl::StrCat(".long ", first, ", ", second, "\n");
}

std::string CString(std::string_view text) {
  return absl::StrCat(".asciz \"", absl::CEscape(std::string(text)), "\"\n");
}

class TableWriter {
 public:
  TableWriter(const v1::Plan& plan, std::span<const CompiledTask> tasks, const Weights& weights)
      : plan_(plan), tasks_(tasks), weights_(weights), buffers_(plan.buffers_size()) {
    for (int i = 0; i < plan.buffers_size(); ++i) {
      if (plan.buffers(i).kind() == v1::Plan::Buffer::KIND_ARENA) {
        buffers_[i] = {kHoneBaseArena, plan.buffers(i).arena_offset()};
      }
    }
    int64_t base = kHoneBaseFirstPort;
    for (const auto* ports : {&plan.inputs(), &plan.outputs()}) {
      for (const v1::Plan::Port& port : *ports) {
        buffers_[port.buffer()] = {base++, 0};
        port_layouts_ +=
            Words(plan.buffers(port.buffer()).bytes(), ByteSize(static_cast<DType>(port.dtype())));
      }
    }
  }

  std::string Write(const LibraryOptions& options, std::string_view info) {
    int64_t thread_scratch = 0;
    for (const CompiledTask& task : tasks_) {
      thread_scratch = std::max(thread_scratch, task.kernel.thread_scratch_bytes);
    }
    // One statement each, since labels are numbered in the order of the calls.
    std::string program = Pair(/*abi_version*/ 1, sizeof(HoneModel));
    program += Pair(plan_.inputs_size(), plan_.outputs_size());
    program += Words(Tensors(plan_.inputs()));
    program += Words(Tensors(plan_.outputs()));
    program += Words(".Linfo", "hone_create", "hone_destroy", "hone_set_shapes",
                     "hone_output_shape", "hone_run", "hone_profile", "hone_last_error");
    program += Words(Define(CString(options.target.llvm_features)), options.threads, tasks_.size());
    program += Words(Define(port_layouts_));
    program += Words(Calls(), plan_.calls_size());
    program += Words(Define(addresses_), address_count_, ".Lweights", weights_.bytes());
    program += Words(ArenaBytes(plan_, tasks_), RoundUp(thread_scratch, kCacheLine));

    const int64_t alignment = weights_.bytes() >= kMinBytesForHugePages ? kHugePage : kCacheLine;
    return absl::StrCat(".section .data.rel.ro,\"aw\"\n", definitions_,
                        ".balign 8\n.globl hone_program\nhone_program:\n", program,  //
                        ".section ", std::string(kInfoSection), ",\"a\"\n.Linfo:\n", CString(info),
                        ".bss\n.zero 1\n",  // the weights are placed after it
                        ".section ", std::string(kWeightsSection), ",\"a\"\n.balign ", alignment,
                        "\n.Lweights:\n.zero ", kCacheLine, "\n");
  }

 private:
  // Returns the label.
  std::string Define(const std::string& contents) {
    std::string label = absl::StrCat(".Ltable", labels_++);
    absl::StrAppend(&definitions_, ".balign 8\n", label, ":\n", contents);
    return label;
  }

  std::string Tensors(const google::protobuf::RepeatedPtrField<v1::Plan::Port>& ports) {
    std::string table;
    for (const v1::Plan::Port& port : ports) {
      std::string shape;
      std::string dim_names;
      for (int axis = 0; axis < port.shape_size(); ++axis) {
        shape += Words(port.shape(axis));
        dim_names +=
            Words(Define(CString(axis < port.dim_names_size() ? port.dim_names(axis) : "")));
      }
      table += Words(Define(CString(port.name())));
      table += Pair(port.dtype(), port.shape_size());
      table += Words(Define(shape));
      table += Words(Define(dim_names));
    }
    return Define(table);
  }

  std::string Calls() {
    std::vector<std::string> steps;
    for (const CompiledTask& task : tasks_) {
      std::string table;
      for (const auto& step : task.kernel.steps) table += Words(step.symbol, step.tasks);
      steps.push_back(Define(table));
    }
    std::string table;
    for (int i = 0; i < plan_.calls_size(); ++i) {
      const v1::Plan::Call& call = plan_.calls(i);
      table += Words(steps[call.task()], tasks_[call.task()].kernel.steps.size(), address_count_,
                     call.task(), Define(CString(call.index_name())));
      AddAddresses(call, weights_.OffsetsOf(i));
    }
    return Define(table);
  }

  void AddAddresses(const v1::Plan::Call& call, const std::vector<int64_t>& weight_offsets) {
    for (int i = 0; i < weight_offsets.size(); ++i) {
      AddAddress(weight_offsets[i] == Weights::kAbsent
                     ? AddressOf(call.operands(i))
                     : HoneAddress{kHoneBaseWeights, weight_offsets[i]});
    }
    AddAddress(AddressOf(call.result()));
    AddAddress({kHoneBaseArena, RoundUp(plan_.arena_bytes(), kCacheLine)});
  }

  HoneAddress AddressOf(const v1::Plan::Operand& operand) const {
    const HoneAddress& buffer = buffers_[operand.buffer()];
    return {buffer.base, buffer.offset + operand.byte_offset()};
  }

  void AddAddress(const HoneAddress& address) {
    addresses_ += Words(address.base, address.offset);
    ++address_count_;
  }

  const v1::Plan& plan_;
  std::span<const CompiledTask> tasks_;
  const Weights& weights_;
  std::vector<HoneAddress> buffers_;  // null for constants
  std::string port_layouts_;
  std::string addresses_;
  int64_t address_count_ = 0;
  std::string definitions_;
  int64_t labels_ = 0;
};

}  // namespace

int64_t ArenaBytes(const v1::Plan& plan, std::span<const CompiledTask> tasks) {
  int64_t scratch = 0;
  for (const CompiledTask& task : tasks) {
    scratch = std::max(scratch, task.kernel.shared_scratch_bytes);
  }
  return RoundUp(plan.arena_bytes(), kCacheLine) + RoundUp(scratch, kCacheLine);
}

std::string ProgramTables(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                          const Weights& weights, const LibraryOptions& options,
                          std::string_view info) {
  return TableWriter(plan, tasks, weights).Write(options, info);
}

}  // namespace hone

#include "compiler/library/program_tables.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/integers.h"
#include "compiler/ir/index_text.h"
#include "compiler/library/formulas.h"
#include "compiler/plan/variants.h"
#include "runtime/program.h"

namespace hone {
namespace {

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
  // The assembler knows fewer escapes than C, so all that is not plain is written in octal.
  std::string line = ".asciz \"";
  for (const char c : text) {
    if (absl::ascii_isprint(c) && c != '"' && c != '\\') {
      line += c;
    } else {
      absl::StrAppendFormat(&line, "\\%03o", static_cast<uint8_t>(c));
    }
  }
  return line + "\"\n";
}

// Plans that are built come from this compiler, so their formulas can be read.
Indices ReadFormulas(const v1::Plan& plan, const std::string& text) {
  SizeRanges ranges;
  for (const v1::Plan::Size& size : plan.sizes())
    ranges.emplace(ranges.size(), Range{size.min(), size.max()});
  absl::StatusOr<Indices> formulas = ParseIndices(text, {}, ranges);
  HONE_CHECK(formulas.ok());
  return *std::move(formulas);
}

Shape ShapeOf(const v1::Plan& plan, const v1::Plan::Port& port) {
  if (port.extents().empty()) return {port.shape().begin(), port.shape().end()};
  return ReadFormulas(plan, port.extents());
}

class TableWriter {
 public:
  TableWriter(const v1::Plan& plan, std::span<const CompiledTask> tasks, const Weights& weights)
      : plan_(plan),
        tasks_(tasks),
        weights_(weights),
        buffers_(plan.buffers_size()),
        formulas_(plan.sizes_size()) {
    for (int i = 0; i < plan.buffers_size(); ++i) {
      if (plan.buffers(i).kind() == v1::Plan::Buffer::KIND_ARENA) {
        buffers_[i] = {kHoneBaseArena, plan.buffers(i).arena_offset()};
      }
    }
    int64_t base = kHoneBaseFirstPort;
    for (const auto* ports : {&plan.inputs(), &plan.outputs()}) {
      for (const v1::Plan::Port& port : *ports) {
        buffers_[port.buffer()] = {base++, 0};
        const Shape shape = ShapeOf(plan, port);
        const int64_t element_bytes = ByteSize(static_cast<DType>(port.dtype()));
        port_layouts_ +=
            Words(formulas_.PlaceOf(ElementCount(shape) * element_bytes), element_bytes);
        port_layouts_ += Words(formulas_.PlaceOf(shape));
      }
    }
  }

  std::string Write(const LibraryOptions& options, std::string_view info) {
    int64_t thread_scratch = 0;
    for (const CompiledTask& task : tasks_) {
      thread_scratch = std::max(thread_scratch, task.kernel.thread_scratch_bytes.range().max);
    }
    // One statement each, since labels are numbered in the order of the calls.
    std::string program = Pair(/*abi_version*/ 1, sizeof(HoneModel));
    program += Pair(plan_.inputs_size(), plan_.outputs_size());
    program += Words(Tensors(plan_.inputs()));
    program += Words(Tensors(plan_.outputs()));
    program += Words(".Linfo", "hone_create", "hone_destroy", "hone_set_shapes",
                     "hone_output_shape", "hone_run", "hone_profile", "hone_last_error");
    program +=
        Words(Define(CString(options.target.llvm_features)), options.threads, plan_.tasks_size());
    program += Words(Define(port_layouts_));
    program += Words(Calls(), plan_.calls_size());
    program += Words(Define(addresses_), address_count_, ".Lweights", weights_.usual_bytes());
    program += Words(ArenaBytes(plan_, tasks_), RoundUp(thread_scratch, kCacheLineBytes));

    program += Words(Sizes(), plan_.sizes_size());
    const std::string requirements = Requirements();
    program += Words(FormulaSteps(), formulas_.steps().size());
    program += Words(requirements, plan_.requirements_size());
    const int64_t alignment =
        weights_.bytes() >= kMinBytesForHugePages ? kHugePage : kCacheLineBytes;
    return absl::StrCat(".section .data.rel.ro,\"aw\"\n", definitions_,
                        ".balign 8\n.globl hone_program\nhone_program:\n", program,  //
                        ".section ", std::string(kInfoSection), ",\"a\"\n.Linfo:\n", CString(info),
                        ".bss\n.zero 1\n",  // the weights are placed after it
                        ".section ", std::string(kWeightsSection), ",\"a\"\n.balign ", alignment,
                        "\n.Lweights:\n.zero ", kCacheLineBytes, "\n");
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

  // Each is read from the first axis of an input that has it.
  std::string Sizes() {
    std::vector<std::string> rows(plan_.sizes_size());
    for (int input = 0; input < plan_.inputs_size(); ++input) {
      const Shape shape = ShapeOf(plan_, plan_.inputs(input));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t id = formulas_.PlaceOf(shape[axis]);
        if (id >= rows.size() || !rows[id].empty()) continue;
        const v1::Plan::Size& size = plan_.sizes(static_cast<int>(id));
        rows[id] = Words(Define(CString(size.name())), size.min(), size.max(), input, axis);
      }
    }
    HONE_CHECK(std::ranges::count(rows, "") == 0);
    return Define(absl::StrJoin(rows, ""));
  }

  std::string Requirements() {
    std::string table;
    for (const v1::Plan::Requirement& requirement : plan_.requirements()) {
      table +=
          Words(formulas_.PlaceOf(ReadFormulas(plan_, "[" + requirement.condition() + "]")[0]));
      table += Words(Define(CString(requirement.message())));
    }
    return Define(table);
  }

  std::string FormulaSteps() {
    std::string table;
    for (const HoneFormula& step : formulas_.steps())
      table += Words(step.operation, step.left, step.right);
    return Define(table);
  }

  std::string Calls() {
    std::vector<std::string> steps;
    std::vector<int64_t> distances;
    for (const CompiledTask& task : tasks_) {
      std::string table;
      for (const auto& step : task.kernel.steps)
        table += Words(step.symbol, formulas_.PlaceOf(step.tasks));
      steps.push_back(Define(table));
      distances.push_back(formulas_.PlaceOf(DistanceFromPoint(task.subgraph)));
    }
    std::string table;
    for (int i = 0; i < plan_.calls_size(); ++i) {
      const v1::Plan::Call& call = plan_.calls(i);
      const std::vector<v1::Plan::Variant> variants = VariantsOf(call);
      const auto row = [&](size_t variant, int task) {
        const std::string words = Words(steps[task], tasks_[task].kernel.steps.size(),
                                        address_count_, task, distances[task]);
        AddAddresses(call, weights_.OffsetsOf(i, variant));
        return words;
      };
      std::string rows;
      for (size_t variant = 0; variant < variants.size(); ++variant) {
        rows += row(variant, variants[variant].task());
      }
      table += Words(Define(rows), variants.size());
      const std::optional<int> fallback = tasks_[call.task()].fallback;
      table += Words(fallback ? Define(row(variants.size(), *fallback)) : "0");
      table += Words(Define(CString(call.index_name())));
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
    AddAddress({kHoneBaseArena, RoundUp(plan_.arena_bytes(), kCacheLineBytes)});
    AddAddress({kHoneBaseValues, 0});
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
  Formulas formulas_;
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
    scratch = std::max(scratch, task.kernel.shared_scratch_bytes.range().max);
  }
  // It stands in for an empty input or output, from which a bad index may read a row.
  for (const auto* ports : {&plan.inputs(), &plan.outputs()}) {
    for (const v1::Plan::Port& port : *ports) {
      if (port.extents().empty() || ElementCount(ShapeOf(plan, port)).range().min > 0) continue;
      scratch = std::max(scratch, plan.buffers(port.buffer()).bytes());
    }
  }
  if (!plan.sizes().empty()) scratch += kCacheLineBytes;  // for the start of an empty buffer
  return RoundUp(plan.arena_bytes(), kCacheLineBytes) + RoundUp(scratch, kCacheLineBytes);
}

std::string ProgramTables(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                          const Weights& weights, const LibraryOptions& options,
                          std::string_view info) {
  return TableWriter(plan, tasks, weights).Write(options, info);
}

}  // namespace hone

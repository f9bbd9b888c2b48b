#include "compiler/library/program_tables.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "compiler/ir/index_text.h"
#include "compiler/library/data_image.h"
#include "compiler/library/formulas.h"
#include "compiler/plan/variants.h"
#include "runtime/program.h"

namespace hone {
namespace {

constexpr int64_t kHugePage = 2 << 20;
// From here on, the padding up to a huge page is a small share of the file.
constexpr int64_t kMinBytesForHugePages = 4 * kHugePage;

// Plans that are built come from this compiler, so their formulas parse.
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
      : plan_(plan), tasks_(tasks), weights_(weights), formulas_(plan.sizes_size()) {
    for (const v1::Plan::Buffer& buffer : plan.buffers()) {
      const bool in_arena = buffer.kind() == v1::Plan::Buffer::KIND_ARENA;
      buffers_.push_back(in_arena ? HoneAddress{kHoneBaseArena, buffer.arena_offset()}
                                  : HoneAddress{kHoneBaseNull, 0});
    }
  }

  std::string Write(const LibraryOptions& options, std::string_view info) {
    int64_t thread_scratch = 0;
    for (const CompiledTask& task : tasks_) {
      thread_scratch = std::max(thread_scratch, task.kernel.thread_scratch_bytes.range().max);
    }
    HoneProgram& program = image_.Add<HoneProgram>(1)[0];
    program = {.threads = options.threads,
               .num_subgraphs = plan_.tasks_size(),
               .weight_bytes = weights_.usual_bytes(),
               .arena_bytes = ArenaBytes(plan_, tasks_),
               .thread_scratch_bytes = RoundUp(thread_scratch, kCacheLineBytes)};
    image_.PointAtText(program.features, options.target.llvm_features);
    image_.PointAtSymbol(program.weights, ".Lweights");
    WriteModel(program.model);
    WritePorts(program);
    WriteCalls(program);
    WriteSizes(program);
    // Last, since all the others add formulas.
    program.num_formulas = std::ssize(formulas_.steps());
    image_.PointAt(program.formulas, image_.Copy(formulas_.steps()));

    const int64_t alignment =
        weights_.bytes() >= kMinBytesForHugePages ? kHugePage : kCacheLineBytes;
    return absl::StrCat(".section .data.rel.ro,\"aw\"\n", image_.ToAssembly("hone_program"),
                        ".section ", std::string(kInfoSection), ",\"a\"\n.Linfo:\n",
                        DataDirectives(std::string(info) + '\0'),
                        ".bss\n.zero 1\n",  // the linker script places the weights after .bss
                        ".section ", std::string(kWeightsSection), ",\"a\"\n.balign ", alignment,
                        "\n.Lweights:\n.zero ", kCacheLineBytes, "\n");
  }

 private:
  void WriteModel(HoneModel& model) {
    model = {.abi_version = 1,
             .struct_size = sizeof model,
             .num_inputs = plan_.inputs_size(),
             .num_outputs = plan_.outputs_size()};
    image_.PointAt(model.inputs, Tensors(plan_.inputs()));
    image_.PointAt(model.outputs, Tensors(plan_.outputs()));
    image_.PointAtSymbol(model.info, ".Linfo");
    image_.PointAtSymbol(model.create, "hone_create");
    image_.PointAtSymbol(model.destroy, "hone_destroy");
    image_.PointAtSymbol(model.set_shapes, "hone_set_shapes");
    image_.PointAtSymbol(model.output_shape, "hone_output_shape");
    image_.PointAtSymbol(model.run, "hone_run");
    image_.PointAtSymbol(model.profile, "hone_profile");
    image_.PointAtSymbol(model.last_error, "hone_last_error");
  }

  std::span<HoneTensor> Tensors(const google::protobuf::RepeatedPtrField<v1::Plan::Port>& ports) {
    const std::span tensors = image_.Add<HoneTensor>(ports.size());
    for (int i = 0; i < ports.size(); ++i) {
      const v1::Plan::Port& port = ports[i];
      tensors[i] = {.dtype = port.dtype(), .rank = port.shape_size()};
      image_.PointAtText(tensors[i].name, port.name());
      image_.PointAt(tensors[i].shape, image_.Copy(port.shape()));
      const std::span names = image_.Add<const char*>(port.shape_size());
      for (int axis = 0; axis < port.shape_size(); ++axis) {
        image_.PointAtText(names[axis], axis < port.dim_names_size() ? port.dim_names(axis) : "");
      }
      image_.PointAt(tensors[i].dim_names, names);
    }
    return tensors;
  }

  void WritePorts(HoneProgram& program) {
    std::vector<HonePortLayout> layouts;
    for (const auto* ports : {&plan_.inputs(), &plan_.outputs()}) {
      for (const v1::Plan::Port& port : *ports) {
        buffers_[port.buffer()] = {kHoneBaseFirstPort + std::ssize(layouts), 0};
        const Shape shape = ShapeOf(plan_, port);
        const int64_t element_bytes = ByteSize(static_cast<DType>(port.dtype()));
        layouts.push_back({.bytes = formulas_.PlaceOf(ElementCount(shape) * element_bytes),
                           .alignment = element_bytes,
                           .first_extent = formulas_.PlaceOf(shape)});
      }
    }
    image_.PointAt(program.ports, image_.Copy(layouts));
  }

  void WriteSizes(HoneProgram& program) {
    program.num_sizes = plan_.sizes_size();
    const std::span sizes = image_.Add<HoneSize>(program.num_sizes);
    image_.PointAt(program.sizes, sizes);
    // Each is read from the first axis of an input that has it.
    std::set<int64_t> found;
    for (int input = 0; input < plan_.inputs_size(); ++input) {
      const Shape shape = ShapeOf(plan_, plan_.inputs(input));
      for (int axis = 0; axis < shape.size(); ++axis) {
        const int64_t id = formulas_.PlaceOf(shape[axis]);
        if (id >= sizes.size() || !found.insert(id).second) continue;
        const v1::Plan::Size& size = plan_.sizes(static_cast<int>(id));
        sizes[id] = {.min = size.min(), .max = size.max(), .input = input, .axis = axis};
        image_.PointAtText(sizes[id].name, size.name());
      }
    }
    HONE_CHECK(found.size() == sizes.size());

    program.num_requirements = plan_.requirements_size();
    const std::span requirements = image_.Add<HoneRequirement>(program.num_requirements);
    image_.PointAt(program.requirements, requirements);
    for (int i = 0; i < plan_.requirements_size(); ++i) {
      const std::string condition = "[" + plan_.requirements(i).condition() + "]";
      requirements[i].condition = formulas_.PlaceOf(ReadFormulas(plan_, condition)[0]);
      image_.PointAtText(requirements[i].message, plan_.requirements(i).message());
    }
  }

  std::span<HoneStep> Steps(const CompiledKernel& kernel) {
    const std::span steps = image_.Add<HoneStep>(kernel.steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      image_.PointAtSymbol(steps[i].function, kernel.steps[i].symbol);
      steps[i].work_items = formulas_.PlaceOf(kernel.steps[i].work_items);
    }
    return steps;
  }

  void WriteCalls(HoneProgram& program) {
    std::vector<std::span<HoneStep>> steps;  // by task
    std::vector<int64_t> distances;
    for (const CompiledTask& task : tasks_) {
      steps.push_back(Steps(task.kernel));
      distances.push_back(formulas_.PlaceOf(DistanceFromPoint(task.subgraph)));
    }
    program.num_calls = plan_.calls_size();
    const std::span calls = image_.Add<HoneCall>(program.num_calls);
    image_.PointAt(program.calls, calls);
    for (int i = 0; i < plan_.calls_size(); ++i) {
      const v1::Plan::Call& call = plan_.calls(i);
      const auto write = [&](HoneVariant& row, size_t variant, int task) {
        row = {.num_steps = std::ssize(steps[task]),
               .first_address = std::ssize(addresses_),
               .timer = task,
               .distance = distances[task]};
        image_.PointAt(row.steps, steps[task]);
        AddAddresses(call, weights_.OffsetsOf(i, variant));
      };
      const std::vector<v1::Plan::Variant> variants = VariantsOf(call);
      const std::span rows = image_.Add<HoneVariant>(variants.size());
      for (size_t j = 0; j < rows.size(); ++j) write(rows[j], j, variants[j].task());
      calls[i].num_variants = std::ssize(rows);
      image_.PointAt(calls[i].variants, rows);
      image_.PointAtText(calls[i].index_name, call.index_name());
      if (const std::optional<int> task = tasks_[call.task()].fallback) {
        const std::span fallback = image_.Add<HoneVariant>(1);
        write(fallback[0], variants.size(), *task);
        image_.PointAt(calls[i].fallback, fallback);
      }
    }
    program.num_addresses = std::ssize(addresses_);
    image_.PointAt(program.addresses, image_.Copy(addresses_));
  }

  // In the order that runtime/kernel_abi.h gives.
  void AddAddresses(const v1::Plan::Call& call, const std::vector<int64_t>& weight_offsets) {
    for (int i = 0; i < weight_offsets.size(); ++i) {
      addresses_.push_back(weight_offsets[i] == Weights::kAbsent
                               ? AddressOf(call.operands(i))
                               : HoneAddress{kHoneBaseWeights, weight_offsets[i]});
    }
    addresses_.push_back(AddressOf(call.result()));
    addresses_.push_back({kHoneBaseArena, RoundUp(plan_.arena_bytes(), kCacheLineBytes)});
    addresses_.push_back({kHoneBaseValues, 0});
  }

  HoneAddress AddressOf(const v1::Plan::Operand& operand) const {
    const HoneAddress& buffer = buffers_[operand.buffer()];
    return {buffer.base, buffer.offset + operand.byte_offset()};
  }

  const v1::Plan& plan_;
  std::span<const CompiledTask> tasks_;
  const Weights& weights_;
  Formulas formulas_;
  DataImage image_;
  std::vector<HoneAddress> buffers_;  // null for constants
  std::vector<HoneAddress> addresses_;
};

}  // namespace

int64_t ArenaBytes(const v1::Plan& plan, std::span<const CompiledTask> tasks) {
  int64_t scratch = 0;
  for (const CompiledTask& task : tasks) {
    scratch = std::max(scratch, task.kernel.shared_scratch_bytes.range().max);
  }
  // The runtime points an empty input or output at the arena, and a bad index may read a row of it.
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

#include "compiler/library/program_tables.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "compiler/library/data_image.h"
#include "compiler/library/formulas.h"
#include "compiler/library/memory_layout.h"
#include "compiler/plan/variants.h"
#include "runtime/program.h"

namespace hone {
namespace {

// From here on, the padding up to a huge page is a small share of the file.
constexpr int64_t kMinBytesForHugePages = 4 * kHugePage;

// Beyond this, the upper bounds of ranges are not worth their address space.
constexpr int64_t kMaxBoundBytes = int64_t{1} << 36;

using Transfer = v1::Plan::Block::Transfer;
static_assert(int{Transfer::KIND_STORE} == kHoneStore &&
              int{Transfer::KIND_SEEDED_DRAW} == kHoneSeededDraw);

class TableWriter {
 public:
  TableWriter(const v1::Plan& plan, std::span<const CompiledTask> tasks, const Weights& weights)
      : plan_(plan), tasks_(tasks), weights_(weights), formulas_(plan), layout_(plan, formulas_) {}

  std::string Write(const LibraryOptions& options, std::string_view info) {
    HoneProgram& program = image_.Add<HoneProgram>(1)[0];
    program = {.threads = options.threads,
               .num_subgraphs = plan_.tasks_size(),
               .num_bases = layout_.base_count(),
               .weight_bytes = weights_.usual_bytes()};
    image_.PointAtText(program.features, options.target.llvm_features);
    image_.PointAtSymbol(program.weights, ".Lweights");
    if (options.gpu) WriteGpuCode(*options.gpu, program);
    WriteModel(program.model);
    WritePorts(program);
    WriteStates(program, WriteSizes(program));
    WriteBlocks(program);
    WriteBounds(program);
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
    image_.PointAtSymbol(model.output_data, "hone_output_data");
    image_.PointAtSymbol(model.run_device, "hone_run_device");
    image_.PointAtSymbol(model.reset_state, "hone_reset_state");
    image_.PointAtSymbol(model.state_shape, "hone_state_shape");
    image_.PointAtSymbol(model.get_state, "hone_get_state");
    image_.PointAtSymbol(model.set_state, "hone_set_state");
  }

  void WriteGpuCode(const gpu::Target& target, HoneProgram& program) {
    program.sm = target.is_cuda() ? target.least_sm() : 0;
    for (const CompiledTask& task : tasks_) {
      first_functions_.push_back(program.num_functions);
      program.num_functions += std::ssize(task.kernel.steps);
      for (const Tensor& stage : task.subgraph.tensors) {
        stage.ForEachNode(
            [&](const Expr& expr) { program.checks_indices |= expr->op == Op::kCheckIndex; });
      }
    }
    const std::span sources = image_.Add<const char*>(tasks_.size());
    const std::span functions = image_.Add<HoneGpuFunction>(program.num_functions);
    image_.PointAt(program.sources, sources);
    image_.PointAt(program.functions, functions);
    auto row = functions.begin();
    for (int task = 0; task < tasks_.size(); ++task) {
      const CompiledKernel& kernel = tasks_[task].kernel;
      if (!kernel.steps.empty()) image_.PointAtText(sources[task], kernel.object);
      for (const CompiledKernel::Step& step : kernel.steps) {
        *row = {nullptr, task, step.threads, step.shared_bytes,
                std::ssize(tasks_[task].subgraph.Point())};
        image_.PointAtText(row++->name, step.symbol);
      }
    }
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

  template <typename Row>
  void SetList(const Row*& field, int64_t& count, const std::vector<Row>& rows) {
    count = std::ssize(rows);
    image_.PointAt(field, image_.Copy(rows));
  }

  void WritePorts(HoneProgram& program) {
    std::vector<HonePortLayout> layouts;
    for (const auto* ports : {&plan_.inputs(), &plan_.outputs()}) {
      for (const v1::Plan::Port& port : *ports) {
        const Shape shape = formulas_.ShapeOf(port);
        const Index count = ElementCount(shape);
        const int64_t element_bytes = ByteSize(static_cast<DType>(port.dtype()));
        layouts.push_back({.bytes = formulas_.PlaceOf(count * element_bytes),
                           .room = layout_.RoomOf(port.buffer()),
                           .alignment = element_bytes,
                           .first_extent = formulas_.PlaceOf(shape),
                           .is_late = plan_.buffers(port.buffer()).block() > 0});
        if (count.range().min < 1)
          Bound(layout_.AddressOf(port.buffer()).base, layouts.back().room);
      }
    }
    image_.PointAt(program.ports, image_.Copy(layouts));
  }

  std::span<HoneSize> WriteSizes(HoneProgram& program) {
    program.num_sizes = plan_.sizes_size();
    const std::span sizes = image_.Add<HoneSize>(program.num_sizes);
    image_.PointAt(program.sizes, sizes);
    for (int id = 0; id < sizes.size(); ++id) {
      sizes[id] = {
          .min = plan_.sizes(id).min(), .max = plan_.sizes(id).max(), .input = -1, .kept = -1};
      image_.PointAtText(sizes[id].name, plan_.sizes(id).name());
    }
    // Each is read from the first axis of an input that has it.
    for (int input = 0; input < plan_.inputs_size(); ++input) {
      const Shape shape = formulas_.ShapeOf(plan_.inputs(input));
      for (int axis = 0; axis < shape.size(); ++axis) {
        const int64_t id = formulas_.PlaceOf(shape[axis]);
        if (id >= sizes.size() || sizes[id].input >= 0) continue;
        sizes[id].input = input;
        sizes[id].axis = axis;
      }
    }
    return sizes;
  }

  // The sizes that no input has are read from the states.
  void WriteStates(HoneProgram& program, std::span<HoneSize> sizes) {
    google::protobuf::RepeatedPtrField<v1::Plan::Port> ports;
    std::vector<HoneState> states;
    for (const v1::Plan::State& state : plan_.states()) {
      const Shape shape = formulas_.ShapeOf(*ports.Add() = state.input());
      states.push_back(
          {.base = layout_.AddressOf(state.input().buffer()).base,
           .element_bytes = ByteSize(static_cast<DType>(state.input().dtype())),
           .axis = state.axis(),
           .first_kept = program.num_kept,
           .first_extent = formulas_.PlaceOf(shape),
           .first_next = formulas_.PlaceOf(formulas_.ParseShape(state.next_extents()))});
      for (const Index& extent : shape) {
        const int64_t id = formulas_.PlaceOf(extent);
        if (id < sizes.size() && sizes[id].input < 0 && sizes[id].kept < 0) {
          sizes[id].kept = program.num_kept;
        }
        ++program.num_kept;
      }
    }
    image_.PointAt(program.model.states, Tensors(ports));
    SetList(program.states, program.model.num_states, states);
  }

  void WriteBlocks(HoneProgram& program) {
    program.num_blocks = plan_.blocks_size();
    const std::span blocks = image_.Add<HoneBlock>(program.num_blocks);
    image_.PointAt(program.blocks, blocks);
    int first_call = 0;
    for (BlockId id = 0; id < blocks.size(); ++id) {
      HoneBlock& block = blocks[id];
      block = {.num_calls = std::ranges::count(plan_.calls(), id, &v1::Plan::Call::block),
               .condition = formulas_.PlaceOf(formulas_.Parse(plan_.blocks(id).condition())),
               .otherwise = plan_.blocks(id).otherwise()};
      const std::span calls = image_.Add<HoneCall>(block.num_calls);
      image_.PointAt(block.calls, calls);
      for (HoneCall& call : calls) WriteCall(first_call++, call);
      WriteRequirements(id, block);
      SetList(block.reservations, block.num_reservations, layout_.ReservationsOf(id));
      SetList(block.transfers, block.num_transfers, TransfersOf(plan_.blocks(id)));
      for (const auto& [base, bytes] : layout_.ReservationsOf(id)) Bound(base, bytes);
    }
    SetList(program.addresses, program.num_addresses, addresses_);
    // Last, since all the others add formulas.
    for (BlockId id = 0; id < blocks.size(); ++id) {
      SetList(blocks[id].formulas, blocks[id].num_formulas, formulas_.StepsOf(id));
    }
    program.num_values = formulas_.count();
  }

  void WriteRequirements(BlockId id, HoneBlock& block) {
    block.num_requirements =
        std::ranges::count(plan_.requirements(), id, &v1::Plan::Requirement::block);
    const std::span rows = image_.Add<HoneRequirement>(block.num_requirements);
    image_.PointAt(block.requirements, rows);
    auto row = rows.begin();
    for (const v1::Plan::Requirement& requirement : plan_.requirements()) {
      if (requirement.block() != id) continue;
      const Index condition = formulas_.Parse(requirement.condition());
      std::set<int64_t> used;
      condition.ForEachAtom([&](const Atom& atom) {
        if (atom.is_leaf()) used.insert(atom.id);
      });
      std::vector<int64_t> sizes(used.begin(), used.end());
      sizes.push_back(-1);
      row->condition = formulas_.PlaceOf(condition);
      image_.PointAtText(row->message, requirement.message());
      image_.PointAt(row++->sizes, image_.Copy(sizes));
    }
  }

  std::vector<HoneTransfer> TransfersOf(const v1::Plan::Block& block) {
    std::vector<HoneTransfer> transfers;
    for (const Transfer& transfer : block.transfers()) {
      const bool stores = transfer.kind() == Transfer::KIND_STORE;
      // A copy, since the value may be a size that an earlier transfer sets.
      const int64_t value = formulas_.PlaceOf(Indices{formulas_.Parse(transfer.value())});
      transfers.push_back(
          {.kind = transfer.kind(),
           .target = stores ? layout_.AddressOf(transfer.target()).base : transfer.target(),
           .source = layout_.AddressOf(transfer.source()),
           .value = value,
           .offset = formulas_.PlaceOf(formulas_.Parse(transfer.offset())),
           .room = formulas_.PlaceOf(formulas_.Parse(transfer.room()))});
      if (!transfer.has_rows()) continue;
      transfers.back().rows = layout_.AddressOf(transfer.rows());
      transfers.back().sequences = formulas_.PlaceOf(formulas_.Parse(transfer.sequences()));
    }
    return transfers;
  }

  // The value of an index in the sizes of a call's subgraph.
  int64_t PlaceIn(const v1::Plan::Call& call, const Index& index) {
    if (call.sizes().empty()) return formulas_.PlaceOf(index);
    return formulas_.PlaceOf(index.SubstituteSizes(
        [&](const Atom& size) { return formulas_.SizeOf(call.sizes(size.id)); }));
  }

  void WriteCall(int index, HoneCall& row) {
    const v1::Plan::Call& call = plan_.calls(index);
    const std::vector<v1::Plan::Variant> variants = VariantsOf(call);
    const std::span rows = image_.Add<HoneVariant>(variants.size());
    for (size_t j = 0; j < rows.size(); ++j) {
      WriteVariant(call, variants[j].task(), weights_.OffsetsOf(index, j), rows[j]);
      const Subgraph& subgraph = tasks_[variants[j].task()].subgraph;
      rows[j].distance = PlaceIn(call, rows.size() > 1 ? DistanceFromPoint(subgraph) : 0);
    }
    row.num_variants = std::ssize(rows);
    image_.PointAt(row.variants, rows);
    image_.PointAtText(row.index_name, call.index_name());
    if (const std::optional<int> task = tasks_[call.task()].fallback) {
      const std::span fallback = image_.Add<HoneVariant>(1);
      WriteVariant(call, *task, weights_.OffsetsOf(index, variants.size()), fallback[0]);
      image_.PointAt(row.fallback, fallback);
    }
  }

  void WriteVariant(const v1::Plan::Call& call, int task,
                    const std::vector<int64_t>& weight_offsets, HoneVariant& row) {
    const CompiledKernel& kernel = tasks_[task].kernel;
    const std::span steps = image_.Add<HoneStep>(kernel.steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      if (first_functions_.empty()) {
        image_.PointAtSymbol(steps[i].function, kernel.steps[i].symbol);
      } else {
        steps[i].gpu_function = first_functions_[task] + static_cast<int64_t>(i);
      }
      steps[i].work_items = PlaceIn(call, kernel.steps[i].work_items);
    }
    const Index of_thread = CeilDiv(kernel.thread_scratch_bytes, kCacheLineBytes) * kCacheLineBytes;
    row = {.num_steps = std::ssize(steps),
           .first_address = std::ssize(addresses_),
           .timer = task,
           // With room for the start of an empty buffer.
           .shared_scratch_bytes =
               PlaceIn(call, Max(kernel.shared_scratch_bytes, 0) + kCacheLineBytes),
           .thread_scratch_bytes = PlaceIn(call, Max(of_thread, kCacheLineBytes))};
    image_.PointAt(row.steps, steps);
    AddAddresses(call, weight_offsets);
    row.num_addresses = std::ssize(addresses_) - row.first_address;
    Bound(kHoneBaseSharedScratch, row.shared_scratch_bytes);
    Bound(kHoneBaseThreadScratch, row.thread_scratch_bytes);
  }

  // In the order that runtime/kernel_abi.h gives.
  void AddAddresses(const v1::Plan::Call& call, const std::vector<int64_t>& weight_offsets) {
    for (int i = 0; i < weight_offsets.size(); ++i) {
      addresses_.push_back(
          weight_offsets[i] == Weights::kAbsent
              ? layout_.AddressOf(call.operands(i).buffer(), call.operands(i).byte_offset())
              : HoneAddress{kHoneBaseWeights, formulas_.PlaceOf(weight_offsets[i])});
    }
    Indices sizes;
    for (const int id : call.sizes()) sizes.push_back(formulas_.SizeOf(id));
    const int64_t first_size = sizes.empty() ? 0 : formulas_.PlaceOf(sizes);
    addresses_.push_back(layout_.AddressOf(call.result().buffer()));
    addresses_.push_back({kHoneBaseSharedScratch, formulas_.PlaceOf(0)});
    addresses_.push_back(
        {kHoneBaseValues, formulas_.PlaceOf(first_size * int64_t{sizeof(int64_t)})});
  }

  // Notes that a base may need as many bytes as this value.
  void Bound(int64_t base, int64_t bytes) {
    bounds_[base] = std::max(bounds_[base], formulas_.MostOf(bytes));
  }

  void WriteBounds(HoneProgram& program) {
    const bool is_open = std::ranges::any_of(plan_.sizes(), [](const v1::Plan::Size& size) {
      return !size.name().empty() && (size.block() > 0 || IsOpen({size.min(), size.max()}));
    });
    std::vector<HoneReservation> bounds;
    for (const auto& [base, bytes] : bounds_) {
      if (!is_open && plan_.states().empty() && bytes <= kMaxBoundBytes)
        bounds.push_back({base, bytes});
    }
    SetList(program.bounds, program.num_bounds, bounds);
  }

  const v1::Plan& plan_;
  std::span<const CompiledTask> tasks_;
  const Weights& weights_;
  Formulas formulas_;
  MemoryLayout layout_;
  DataImage image_;
  std::vector<HoneAddress> addresses_;
  std::vector<int64_t> first_functions_;  // by task, on a GPU
  std::map<int64_t, int64_t> bounds_;     // by base
};

}  // namespace

std::string ProgramTables(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                          const Weights& weights, const LibraryOptions& options,
                          std::string_view info) {
  return TableWriter(plan, tasks, weights).Write(options, info);
}

}  // namespace hone

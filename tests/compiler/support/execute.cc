#include "tests/compiler/support/execute.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/integers.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/loaded_kernel.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/cpu/targets.h"
#include "compiler/ir/index/index_text.h"
#include "compiler/ir/interpreter.h"
#include "compiler/plan/arena.h"

namespace hone {
namespace {

constexpr int64_t kGuardBytes = 1024;
constexpr char kPoison = -1;  // in every byte, a NaN

Bytes Fenced(int64_t size) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = RoundUp(size + kGuardBytes, page);
  char* start = static_cast<char*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  HONE_CHECK(start != MAP_FAILED && mprotect(start + usable, page, PROT_NONE) == 0);
  std::fill_n(start, usable, kPoison);
  const std::shared_ptr<void> owner(start, [=](void* data) { munmap(data, usable + page); });
  return {owner, start + usable - size, static_cast<size_t>(size)};
}

Bytes FencedCopy(const Bytes& data) {
  Bytes copy = Fenced(static_cast<int64_t>(data.size()));
  std::copy_n(data.data(), data.size(), copy.mutable_data());
  return copy;
}

v1::Plan LaidOutFor(v1::Plan plan, std::span<const int64_t> sizes) {
  SizeRanges ranges;
  for (const v1::Plan::Size& size : plan.sizes()) {
    ranges.emplace(ranges.size(), Range{size.min(), size.max()});
  }
  for (v1::Plan::Buffer& buffer : *plan.mutable_buffers()) {
    if (buffer.room().empty()) continue;
    buffer.set_bytes(ParseIndices("[" + buffer.room() + "]", {}, ranges).value()[0].AtSizes(sizes));
  }
  PlaceInArena(plan);
  return plan;
}

}  // namespace

Target HostAs(const char* name) {
  Target target = *ResolveTarget(name);
  if (HostCanRun(target)) return target;
  // LLVM splits the vectors and masks that this CPU lacks.
  const Target host = *ResolveTarget("host");
  target.architecture = host.architecture;
  target.llvm_triple = host.llvm_triple;
  target.llvm_cpu = host.llvm_cpu;
  target.llvm_features = host.llvm_features;
  target.dot_features.clear();
  return target;
}

std::vector<Target> TargetsThatRunHere() {
  return {HostAs("host"), HostAs("x86-64-v2"), HostAs("x86-64-v3"), HostAs("x86-64-v4"),
          HostAs("aarch64")};
}

absl::StatusOr<Bytes> RunFenced(const Subgraph& subgraph, const Schedule& schedule,
                                const Target& target, std::span<const Bytes> operands) {
  HONE_ASSIGN_OR_RETURN(const CompiledKernel compiled,
                        CompileKernel(subgraph, schedule, target, "test"));
  return RunFenced(compiled, subgraph.result().bytes(), operands);
}

Subgraph AtSizes(Subgraph subgraph, std::span<const int64_t> sizes) {
  for (SizeUse& size : subgraph.sizes) size.tuned_at = sizes[size.id];
  return Specialize(std::move(subgraph));
}

absl::StatusOr<Bytes> RunFenced(const CompiledKernel& compiled, int64_t result_bytes,
                                std::span<const Bytes> operands) {
  HONE_ASSIGN_OR_RETURN(const LoadedKernel kernel, LoadedKernel::Load(compiled));
  std::vector<Bytes> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back(compiled.reads_operand[i] && operands[i].size() > 0 ? FencedCopy(operands[i])
                                                                         : Bytes());
  }
  for (const Subgraph& recipe : compiled.prepared) {
    HONE_ASSIGN_OR_RETURN(const Bytes prepared, RunOnce(recipe, operands));
    inputs.push_back(FencedCopy(prepared));
  }
  Bytes result = Fenced(result_bytes);
  KernelCall call{.kernel = &kernel, .result = result.mutable_data()};
  for (const Bytes& input : inputs) call.inputs.push_back(input.data());

  ThreadPool pool(2);
  const ThreadPool::ScratchBytes scratch = pool.ScratchFor({&call, 1});
  Bytes shared = Fenced(scratch.shared);
  Bytes own = Fenced(scratch.threads);
  HONE_RETURN_IF_ERROR(pool.Run({&call, 1}, shared.mutable_data(), own.mutable_data()));
  for (const Bytes* written : {&result, &shared, &own}) {
    if (std::count(written->data() - kGuardBytes, written->data(), kPoison) != kGuardBytes) {
      return absl::DataLossError("the kernel wrote before a buffer");
    }
  }
  return result;
}

std::vector<Bytes> RunPlan(const Model& model, std::span<const Bytes> inputs, const CallRunner& run,
                           std::span<const int64_t> sizes) {
  const v1::Plan plan = LaidOutFor(model.plan, sizes);
  const Bytes arena = Fenced(plan.arena_bytes());
  std::vector<Bytes> buffers = model.constants;
  for (int i = 0; i < plan.buffers_size(); ++i) {
    const v1::Plan::Buffer& buffer = plan.buffers(i);
    if (buffer.kind() == v1::Plan::Buffer::KIND_OUTPUT) buffers[i] = Fenced(buffer.bytes());
    if (buffer.kind() == v1::Plan::Buffer::KIND_ARENA) {
      buffers[i] = arena.Slice(buffer.arena_offset(), buffer.bytes());
    }
  }
  for (int i = 0; i < plan.inputs_size(); ++i) buffers[plan.inputs(i).buffer()] = inputs[i];
  for (const v1::Plan::Call& call : plan.calls()) {
    const absl::StatusOr<Subgraph> subgraph = ParseSubgraph(plan.tasks(call.task()).subgraph());
    HONE_CHECK(subgraph.ok());
    const Subgraph fixed = AtSizes(*subgraph, sizes);
    // As a kernel would spoil an operand that shared memory with its result.
    Bytes& destination = buffers[call.result().buffer()];
    HONE_CHECK(fixed.result().bytes() <= destination.size());
    destination = destination.Slice(0, fixed.result().bytes());
    std::fill_n(destination.mutable_data(), destination.size(), kPoison);
    std::vector<Bytes> operands;
    for (const v1::Plan::Operand& operand : call.operands()) {
      const int64_t size = fixed.tensors[operands.size()].bytes();
      operands.push_back(buffers[operand.buffer()].Slice(operand.byte_offset(), size));
    }
    const Bytes result = run(*subgraph, operands);
    HONE_CHECK(result.size() == destination.size());
    std::copy_n(result.data(), result.size(), destination.mutable_data());
  }
  std::vector<Bytes> outputs;
  for (const v1::Plan::Port& output : plan.outputs()) outputs.push_back(buffers[output.buffer()]);
  return outputs;
}

Bytes Interpret(const Subgraph& subgraph, std::span<const Bytes> operands) {
  Interpreter interpreter(subgraph.tensors);
  for (TensorId id = 0; id < operands.size(); ++id) interpreter.Bind(id, operands[id]);
  const absl::StatusOr<Bytes> result =
      interpreter.Evaluate(static_cast<TensorId>(subgraph.tensors.size()) - 1);
  HONE_CHECK(result.ok());
  return *result;
}

std::vector<Bytes> Interpret(const Graph& graph, std::span<const Bytes> inputs) {
  Interpreter interpreter(graph.tensors);
  for (size_t i = 0; i < inputs.size(); ++i) interpreter.Bind(graph.inputs[i].tensor, inputs[i]);
  std::vector<Bytes> outputs;
  for (const Port& output : graph.outputs) {
    const absl::StatusOr<Bytes> result = interpreter.Evaluate(output.tensor);
    HONE_CHECK(result.ok());
    outputs.push_back(*result);
  }
  return outputs;
}

double ScaledError(const Bytes& actual, const Bytes& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kWrong;
  double difference = 0;
  double scale = 0.01;
  for (int64_t i = 0; i < actual.size() / sizeof(float); ++i) {
    const double got = Scalar::Read(DType::kFloat32, actual.data(), i).AsDouble();
    const double wanted = Scalar::Read(DType::kFloat32, expected.data(), i).AsDouble();
    if (!std::isfinite(got - wanted)) return kWrong;
    difference = std::max(difference, std::abs(got - wanted));
    scale = std::max(scale, std::abs(wanted));
  }
  return difference / scale;
}

}  // namespace hone

#include "compiler/cpu/emit/compile_kernel.h"

#include "base/status_macros.h"
#include "compiler/cpu/emit/emit_step.h"
#include "compiler/cpu/lower/lower.h"
#include "compiler/llvm/machine_code.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace hone {

std::string CodegenVersion() {
  return std::to_string(kCodegenRevision) + "-llvm" + std::to_string(LLVM_VERSION_MAJOR);
}

absl::StatusOr<CompiledKernel> CompileKernel(const Subgraph& subgraph, const Schedule& schedule,
                                             const Target& target, std::string_view name,
                                             const IrDump& dump) {
  if (dump) dump("subgraph", ToText(subgraph) + "\n" + ToText(schedule) + "\n");
  HONE_ASSIGN_OR_RETURN(LoopKernel loops, Lower(subgraph, schedule, target));
  if (dump) dump("loops", ToText(loops));

  llvm::LLVMContext context;
  llvm::Module module("hone", context);
  Target extended = target;
  for (const std::string& feature : loops.features) extended.llvm_features += "," + feature;
  const LlvmTarget machine{target.llvm_triple, extended.llvm_features};
  PrepareModule(module, machine);
  CompiledKernel kernel;
  for (const LoopStep& step : loops.steps) {
    kernel.steps.push_back(
        {std::string(name) + "_" + std::to_string(kernel.steps.size()), step.work_items});
    EmitStep(loops, step, extended, kernel.steps.back().symbol, module);
  }
  TidyModule(module, machine);
  if (dump) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    dump("llvm", text);
    dump("assembly", EmitMachineCode(*llvm::CloneModule(module), machine, CodeFormat::kAssembly));
  }
  kernel.object = EmitMachineCode(module, machine, CodeFormat::kObject);
  kernel.features = std::move(loops.features);
  kernel.prepared = std::move(loops.prepared);
  kernel.reads_operand = std::move(loops.reads_operand);
  kernel.shared_scratch_bytes = loops.shared_scratch_bytes;
  kernel.thread_scratch_bytes = loops.thread_scratch_bytes;
  return kernel;
}

}  // namespace hone

#include "compiler/gpu/emit/ptx_module.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/check.h"
#include "llvm-c/Target.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"
#include "runtime/embedded.h"

namespace hone::gpu {
namespace {

constexpr char kTriple[] = "nvptx64-nvidia-cuda";

// The driver compiles PTX for any later GPU, and sm_80 has all the instructions that Hone uses. So
// any driver of CUDA 11.4 or later will do.
llvm::TargetMachine& MachineFor(const Target& target) {
  thread_local std::map<int, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[target.least_sm()];
  if (machine == nullptr) {
    static std::once_flag once;
    std::call_once(once, [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
    });
    std::string error;
    machine.reset(llvm::TargetRegistry::lookupTarget(kTriple, error)
                      ->createTargetMachine(kTriple, "sm_" + std::to_string(target.least_sm()),
                                            "+ptx70", {}, std::nullopt));
  }
  return *machine;
}

bool IsCalledByName(const llvm::Function& function) {
  return function.isDeclaration() && !function.isIntrinsic();
}

void LinkMath(llvm::Module& module) {
  std::vector<llvm::StringRef> kernels;
  for (const llvm::Function& function : module) {
    if (!function.isDeclaration()) kernels.push_back(function.getName());
  }
  std::unique_ptr<llvm::Module> math = llvm::cantFail(
      llvm::parseBitcodeFile({EmbeddedRuntimeFile("device_math.bc"), "math"}, module.getContext()));
  math->setDataLayout(module.getDataLayout());
  HONE_CHECK(!llvm::Linker::linkModules(module, std::move(math), llvm::Linker::LinkOnlyNeeded));
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || std::ranges::count(kernels, function.getName()) > 0) continue;
    function.setLinkage(llvm::Function::InternalLinkage);
    function.setAttributes({});
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

// A look-up in a vector of constants would give the kernel a stack.
void ReplaceLookUps(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* look_up = llvm::dyn_cast<llvm::ExtractElementInst>(&instruction);
    if (look_up == nullptr) continue;
    auto* table = llvm::cast<llvm::ConstantDataVector>(look_up->getVectorOperand());
    llvm::IRBuilder<> builder(look_up);
    llvm::Value* value = table->getElementAsConstant(0);
    for (unsigned i = 1; i < table->getNumElements(); ++i) {
      value = builder.CreateSelect(
          builder.CreateICmpEQ(look_up->getIndexOperand(), builder.getInt64(i)),
          table->getElementAsConstant(i), value);
    }
    look_up->replaceAllUsesWith(value);
    look_up->eraseFromParent();
  }
}

}  // namespace

void PreparePtxModule(llvm::Module& module, const Target& target) {
  module.setTargetTriple(kTriple);
  module.setDataLayout(MachineFor(target).createDataLayout());
}

void TidyPtxModule(llvm::Module& module, const Target& target) {
  std::ranges::for_each(module, ReplaceLookUps);
  if (std::ranges::any_of(module, IsCalledByName)) LinkMath(module);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(MachineFor(target).getTargetIRAnalysis()));
  passes.add(llvm::createAlwaysInlinerLegacyPass());
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  passes.run(module);
}

std::string PtxOf(llvm::Module& module, const Target& target) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  HONE_CHECK(!MachineFor(target).addPassesToEmitFile(passes, stream, nullptr,
                                                     llvm::CodeGenFileType::AssemblyFile));
  passes.run(module);
  return std::string(code);
}

}  // namespace hone::gpu

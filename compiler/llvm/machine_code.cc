#include "compiler/llvm/machine_code.h"

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "base/check.h"
#include "llvm-c/Target.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/PassInfo.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"

namespace hone {
namespace {

void InitializeLlvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
}

// Cached for each thread: it takes longer to make than a small kernel, and is not thread-safe.
llvm::LLVMTargetMachine& MachineFor(const LlvmTarget& target) {
  thread_local std::map<std::string, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[target.triple + target.features];
  if (machine == nullptr) {
    static std::once_flag once;
    std::call_once(once, InitializeLlvm);
    std::string error;
    const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(target.triple, error);
    HONE_CHECK(back_end != nullptr);
    machine.reset(back_end->createTargetMachine(
        target.triple, target.is_x86() ? "x86-64" : "generic", target.features, {},
        llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  }
  return static_cast<llvm::LLVMTargetMachine&>(*machine);
}

// Leaves out passes that take a third of the compile time. On x86-64 they gain little, since the
// emitted addresses are already strength-reduced to suit it.
class LeanPasses : public llvm::legacy::PassManager {
 public:
  explicit LeanPasses(const LlvmTarget& target) : is_lean_(target.is_x86()) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const bool needless = info != nullptr && llvm::is_contained(kNeedless, info->getPassArgument());
    if (!is_lean_ || !needless) PassManager::add(owned.release());
  }

 private:
  static constexpr std::array<llvm::StringRef, 3> kNeedless = {"loop-reduce", "canon-freeze",
                                                               "x86-domain-reassignment"};
  bool is_lean_;
};

void AddTargetFacts(llvm::legacy::PassManager& passes, llvm::LLVMTargetMachine& machine) {
  passes.add(new llvm::TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
}

}  // namespace

void PrepareModule(llvm::Module& module, const LlvmTarget& target) {
  module.setTargetTriple(target.triple);
  module.setDataLayout(MachineFor(target).createDataLayout());
}

void TidyModule(llvm::Module& module, const LlvmTarget& target) {
  llvm::legacy::PassManager passes;
  AddTargetFacts(passes, MachineFor(target));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  passes.run(module);
}

std::string EmitMachineCode(llvm::Module& module, const LlvmTarget& target, CodeFormat format) {
  llvm::LLVMTargetMachine& machine = MachineFor(target);
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  LeanPasses passes(target);
  AddTargetFacts(passes, machine);
  auto* information = new llvm::MachineModuleInfoWrapperPass(&machine);
  llvm::TargetPassConfig* config = machine.createPassConfig(passes);
  config->setDisableVerify(true);
  // Lowering orders a register tile so that it just fits. Reordering it can only add spills.
  for (const char* pass : {&llvm::MachineSchedulerID, &llvm::PostRASchedulerID,
                           &llvm::PostMachineSchedulerID, &llvm::MachineCombinerID}) {
    config->disablePass(pass);
  }
  passes.add(config);
  passes.add(information);
  HONE_CHECK(!config->addISelPasses());
  config->addMachinePasses();
  config->setInitialized();
  const auto type = format == CodeFormat::kObject ? llvm::CodeGenFileType::ObjectFile
                                                  : llvm::CodeGenFileType::AssemblyFile;
  HONE_CHECK(
      !machine.addAsmPrinter(passes, stream, nullptr, type, information->getMMI().getContext()));
  passes.add(llvm::createFreeMachineFunctionPass());
  passes.run(module);
  return std::string(code);
}

}  // namespace hone

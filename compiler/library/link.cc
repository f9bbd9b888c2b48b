#include "compiler/library/link.h"

#include <cerrno>
#include <fstream>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/scratch_folder.h"
#include "base/status_macros.h"
#include "compiler/codegen/targets.h"
#include "compiler/library/program_tables.h"
#include "compiler/runtime/embedded.h"
#include "lld/Common/Driver.h"
#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"

LLD_HAS_DRIVER(elf)

namespace hone {
namespace {

std::string Assemble(const std::string& text, const Target& target) {
  InitializeLlvm();
  const char* triple = target.llvm_triple.c_str();
  LLVMTargetRef backend = nullptr;
  char* error = nullptr;
  HONE_CHECK(LLVMGetTargetFromTriple(triple, &backend, &error) == 0);
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      backend, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelDefault);
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("tables", context);
  LLVMSetTarget(module, triple);
  LLVMSetModuleInlineAsm2(module, text.data(), text.size());
  LLVMMemoryBufferRef object = nullptr;
  HONE_CHECK(
      LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &error, &object) == 0);
  std::string result(LLVMGetBufferStart(object), LLVMGetBufferSize(object));
  LLVMDisposeMemoryBuffer(object);
  LLVMContextDispose(context);
  LLVMDisposeTargetMachine(machine);
  return result;
}

absl::Status RunLld(const std::vector<std::string>& arguments) {
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex mutex;  // lld's state is global
  const std::lock_guard lock(mutex);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("cannot link the library\n", messages));
}

}  // namespace

absl::StatusOr<Bytes> LinkLibrary(std::span<const CompiledTask> tasks, const std::string& tables,
                                  const Target& target, const std::string& name,
                                  const std::filesystem::path& folder) {
  HONE_ASSIGN_OR_RETURN(const ScratchFolder scratch,
                        ScratchFolder::Create(std::filesystem::absolute(folder)));
  const std::filesystem::path output = scratch.path() / "library.so";
  // Without a mapping, a full disk is an error and not a signal.
  std::vector<std::string> arguments = {
      "ld.lld",          "-shared",     "-Bsymbolic",     "--no-undefined",        "-znow",
      "--build-id=none", "--threads=1", "--eh-frame-hdr", "--no-mmap-output-file", "-o",
      output.string()};
  absl::Status written;
  const auto add = [&](const char* flag, const std::string& file, std::string_view contents) {
    const std::filesystem::path path = scratch.path() / file;
    std::ofstream stream(path, std::ios::binary);
    if (!(stream << contents << std::flush))
      written.Update(absl::ErrnoToStatus(errno, folder.string()));
    arguments.push_back(flag + path.string());
  };

  if (name != "hone") arguments.push_back(absl::StrCat("--defsym=", name, "_model=hone_model"));
  add("--version-script=", "exports",
      absl::StrCat("{ global: hone_model; ", name, "_model; local: *; };"));
  const std::string weights(kWeightsSection);
  add("--script=", "layout",
      absl::StrCat("SECTIONS { ", weights, " : { *(", weights, ") } } INSERT AFTER .bss;"));
  add("", "tables.o", Assemble(tables, target));
  for (int i = 0; i < tasks.size(); ++i) {
    if (!tasks[i].kernel.steps.empty()) add("", absl::StrCat(i, ".o"), tasks[i].kernel.object);
  }
  const char* architecture = target.architecture == Architecture::kX86 ? "x86_64/" : "aarch64/";
  for (const char* file : {"runtime.o", "libm.so.6", "libpthread.so.0", "libc.so.6"}) {
    add("", file, EmbeddedRuntimeFile(absl::StrCat(architecture, file)));
  }
  HONE_RETURN_IF_ERROR(written);
  HONE_RETURN_IF_ERROR(RunLld(arguments));
  HONE_ASSIGN_OR_RETURN(const Bytes linked, MapFile(output));
  return Bytes::Copy(linked.data(), linked.size());
}

}  // namespace hone

#include "compiler/library/link.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/descriptor.h"
#include "base/draft_file.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "base/temporaries.h"
#include "compiler/library/program_tables.h"
#include "compiler/llvm/machine_code.h"
#include "lld/Common/Driver.h"
#include "llvm/IR/Module.h"
#include "runtime/embedded.h"

LLD_HAS_DRIVER(elf)

namespace hone {
namespace {

std::string Assemble(const std::string& text, const Target& target) {
  llvm::LLVMContext context;
  llvm::Module module("tables", context);
  const LlvmTarget machine{target.llvm_triple};
  PrepareModule(module, machine);
  module.setModuleInlineAsm(text);
  return EmitMachineCode(module, machine, CodeFormat::kObject);
}

absl::Status RunLld(const std::vector<std::string>& arguments, const std::string& output) {
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size() + 2);
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  pointers.insert(pointers.end(), {"-o", output.c_str()});
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex mutex;  // lld's state is global
  const std::lock_guard lock(mutex);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("cannot link the library\n", messages));
}

// LLVM exits the process if a write fails, as on a full disk, so lld writes into a pipe.
absl::StatusOr<Bytes> LinkInMemory(const std::vector<std::string>& arguments) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot link the library");
  const Descriptor source(ends[0]);
  std::string linked;
  {
    std::jthread reader;  // It ends when `sink` closes, which is first.
    const Descriptor sink(ends[1]);
    reader = std::jthread([&] {
      char block[1 << 16];
      for (ssize_t count = 0;
           (count = TEMP_FAILURE_RETRY(read(source.get(), block, sizeof block))) > 0;) {
        linked.append(block, count);
      }
    });
    HONE_RETURN_IF_ERROR(RunLld(arguments, sink.path()));
  }
  return Bytes::Copy(linked.data(), linked.size());
}

}  // namespace

absl::StatusOr<Bytes> LinkLibrary(std::span<const CompiledTask> tasks, const std::string& tables,
                                  const LibraryOptions& options,
                                  const std::filesystem::path& output) {
  const Target& target = options.target;
  const std::string& name = options.name;
  HONE_ASSIGN_OR_RETURN(const ScratchFolder scratch,
                        ScratchFolder::Create(std::filesystem::absolute(FolderOf(output))));
  std::vector<std::string> arguments = {"ld.lld",         "-shared",       "-Bsymbolic",
                                        "--no-undefined", "-znow",         "--build-id=none",
                                        "--threads=1",    "--eh-frame-hdr"};
  absl::Status written;
  const auto add = [&](const char* flag, const std::string& file, std::string_view contents) {
    const std::filesystem::path path = scratch.path() / file;
    std::ofstream stream(path, std::ios::binary);
    stream << contents;
    stream.close();  // A network file system may report a full disk only now.
    if (!stream) written.Update(WriteError(output.string()));
    arguments.push_back(flag + path.string());
  };

  if (name != "hone") arguments.push_back(absl::StrCat("--defsym=", name, "_model=hone_model"));
  add("--version-script=", "exports",
      absl::StrCat("{ global: hone_model; ", name, "_model; local: *; };"));
  const std::string weights(kWeightsSection);
  add("--script=", "layout",
      absl::StrCat("SECTIONS { ", weights, " : { *(", weights, ") } } INSERT AFTER .bss;"));
  add("", "tables.o", Assemble(tables, target));
  for (int i = 0; i < tasks.size() && !options.gpu; ++i) {
    if (!tasks[i].kernel.steps.empty()) add("", absl::StrCat(i, ".o"), tasks[i].kernel.object);
  }
  const char* architecture = target.architecture == Architecture::kX86 ? "x86_64/" : "aarch64/";
  for (const char* file :
       {options.gpu ? "gpu.o" : "cpu.o", options.gpu ? "libdl.so.2" : "libm.so.6",
        "libpthread.so.0", "libc.so.6"}) {
    add("", file, EmbeddedRuntimeFile(absl::StrCat(architecture, file)));
  }
  HONE_RETURN_IF_ERROR(written);
  return LinkInMemory(arguments);
}

}  // namespace hone

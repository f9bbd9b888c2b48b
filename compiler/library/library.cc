#include "compiler/library/library.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/descriptor.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "compiler/library/elf_file.h"
#include "compiler/library/library_info.h"
#include "compiler/library/program_tables.h"
#include "runtime/hone_model.h"

namespace hone {
namespace {

#if defined(__x86_64__)
constexpr int kHostMachine = EM_X86_64;
#else
constexpr int kHostMachine = EM_AARCH64;
#endif

absl::Status Refuse(const std::filesystem::path& path, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", cause));
}

absl::Status ToStatus(int code, const std::string& message) {
  if (code == HONE_OK) return absl::OkStatus();
  if (code == HONE_NO_MEMORY) return absl::ResourceExhaustedError(message);
  if (code == HONE_DEVICE_FAILED) return absl::InternalError(message);
  if (code == HONE_BUSY) return absl::FailedPreconditionError(message);
  return absl::InvalidArgumentError(message);
}

absl::StatusOr<LibraryDescription> Describe(const std::filesystem::path& path, const Bytes& bytes) {
  const std::optional<ElfFile> elf = ElfFile::Parse(bytes.view());
  if (!elf) {
    return Refuse(path, "not a shared library, or only part of one\nbuild one with hone compile");
  }
  const std::string_view info = elf->Contents(kInfoSection).value_or("");
  std::optional<LibraryDescription> description = ReadLibraryInfo(info.substr(0, info.find('\0')));
  if (!description) return Refuse(path, "not a library that Hone built");
  description->for_this_architecture = elf->machine() == kHostMachine;
  return *std::move(description);
}

// A program that loads the library from disk gets huge pages for the weights. A memfd needs
// MADV_COLLAPSE for them, and for timings that match that program's. A failure costs only speed.
void CollapseWeights(void* handle, const Bytes& bytes) {
  const std::optional<ElfFile> elf = ElfFile::Parse(bytes.view());
  const Elf64_Shdr* weights = elf ? elf->Find(kWeightsSection) : nullptr;
  link_map* map = nullptr;
  if (weights == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  madvise(reinterpret_cast<void*>(map->l_addr + weights->sh_addr), weights->sh_size, MADV_COLLAPSE);
}

// From memory, since the file may be overwritten while it runs, or lie on a noexec mount.
absl::StatusOr<std::shared_ptr<void>> Load(const std::filesystem::path& path, const Bytes& bytes) {
  const Descriptor copy(memfd_create("hone-library", MFD_CLOEXEC));
  if (!copy.ok() || !WriteAt(copy.get(), 0, bytes.view())) {
    return WriteError(path.string() + ": cannot copy it into memory");
  }
  // dlopen caches by name, and descriptors' numbers are reused. So each load makes the path unique,
  // by writing a counter's bits into it as "./" and ".//".
  static std::atomic<uint64_t> loads = 0;
  std::string name = "/";
  for (uint64_t bits = ++loads; bits > 0; bits >>= 1) name += bits % 2 == 0 ? "./" : ".//";
  name += "." + copy.path();
  void* loaded = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (loaded == nullptr)
    return Refuse(path, std::string(absl::StripPrefix(dlerror(), name + ": ")));
  CollapseWeights(loaded, bytes);
  return std::shared_ptr<void>(loaded, dlclose);
}

}  // namespace

int64_t LibraryTensor::bytes() const {
  int64_t bytes = ByteSize(type);
  for (const int64_t size : shape) bytes *= std::max<int64_t>(size, 0);
  return bytes;
}

absl::StatusOr<LibraryDescription> DescribeLibrary(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(path));
  return Describe(path, bytes);
}

absl::StatusOr<Library> Library::Open(const std::filesystem::path& path, int threads, int seed,
                                      int gpu) {
  Library library;
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(path));
  HONE_ASSIGN_OR_RETURN(library.description_, Describe(path, bytes));
  if (!library.description_.for_this_architecture) {
    return Refuse(path,
                  "built for another architecture\nrun it there, or build with --target host");
  }
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> handle, Load(path, bytes));
  auto* entry = reinterpret_cast<decltype(&hone_model)>(dlsym(handle.get(), "hone_model"));
  const HoneModel* model = library.model_ = entry == nullptr ? nullptr : entry();
  if (model == nullptr || model->abi_version != 1 || library.info() != model->info) {
    return Refuse(path, "does not have the interface that it describes");
  }

  const HoneOptions options{
      .struct_size = sizeof options, .threads = threads, .seed = seed, .gpu = gpu};
  HoneContext* context = nullptr;
  const int code = model->create(&options, &context);
  HONE_RETURN_IF_ERROR(ToStatus(code, path.string() + ": " + model->last_error(context)));
  library.context_.reset(context, [handle, model](HoneContext* old) { model->destroy(old); });
  library.FindOutputsSizedByData();
  return library;
}

absl::Status Library::CheckCounts(size_t inputs, size_t outputs) const {
  if (inputs == this->inputs().size() && outputs == this->outputs().size()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the library has ", this->inputs().size(),
                                                 " inputs and ", this->outputs().size(),
                                                 " outputs, not ", inputs, " and ", outputs));
}

absl::Status Library::StatusOf(int code) const {
  return code == HONE_OK ? absl::OkStatus() : ToStatus(code, model_->last_error(context_.get()));
}

template <typename Entry>
std::vector<Entry> Library::Part(std::span<const Entry> all, bool of_states) const {
  std::vector<Entry> part;
  for (size_t k = 0; k < all.size(); ++k) {
    const bool is_state =
        shows_state_ && std::ranges::count(description_.states, k, &LibraryState::position) > 0;
    if (is_state == of_states) part.push_back(all[k]);
  }
  return part;
}

void Library::ShowStateAsPorts() {
  shows_state_ = !description_.states.empty();
  for (const auto& [input, output, position] : description_.states) {
    std::vector<LibraryTensor>& inputs = description_.inputs;
    inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(std::min(position, inputs.size())),
                  input);
    description_.outputs.push_back({output, input.type, input.shape, input.dim_names});
  }
  FindOutputsSizedByData();
}

absl::Status Library::SetState(std::span<const std::vector<int64_t>> shapes,
                               std::span<const void* const> data) {
  if (description_.states.empty()) return absl::OkStatus();
  if (shapes.empty()) return StatusOf(model_->reset_state(context_.get()));
  std::vector<const int64_t*> extents;
  for (const std::vector<int64_t>& shape : shapes) extents.push_back(shape.data());
  return StatusOf(
      model_->set_state(context_.get(), extents.data(), data.empty() ? nullptr : data.data()));
}

absl::Status Library::LoadState(std::span<const void* const> inputs) {
  if (!shows_state_) return absl::OkStatus();
  std::vector<std::vector<int64_t>> shapes;
  for (const LibraryTensor& state : Part(std::span(this->inputs()), true)) {
    shapes.push_back(state.shape);
  }
  return SetState(shapes, Part(inputs, true));
}

absl::Status Library::ReadState(std::span<Bytes> results) {
  if (!shows_state_) return absl::OkStatus();
  std::vector<void*> buffers;
  for (int k = model_->num_outputs; k < outputs().size(); ++k) {
    LibraryTensor& output = description_.outputs[k];
    std::copy_n(model_->state_shape(context_.get(), k - model_->num_outputs), output.shape.size(),
                output.shape.begin());
    buffers.push_back((results[k] = Bytes::Allocate(output.bytes())).mutable_data());
  }
  return StatusOf(model_->get_state(context_.get(), buffers.data()));
}

absl::Status Library::SetShapes(std::span<const std::vector<int64_t>> input_shapes) {
  HONE_RETURN_IF_ERROR(CheckCounts(input_shapes.size(), outputs().size()));
  std::vector<const int64_t*> shapes;
  for (const LibraryTensor& input : inputs()) {
    const std::vector<int64_t>& shape = input_shapes[shapes.size()];
    if (shape.size() != input.shape.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input \"", input.name, "\" has ", input.shape.size(), " axes, not ", shape.size()));
    }
    shapes.push_back(shape.data());
  }
  if (shows_state_) HONE_RETURN_IF_ERROR(SetState(Part(input_shapes, true), {}));
  const std::vector given = Part<const int64_t*>(shapes, false);
  HONE_RETURN_IF_ERROR(StatusOf(model_->set_shapes(context_.get(), given.data())));
  for (size_t i = 0; i < shapes.size(); ++i) description_.inputs[i].shape = input_shapes[i];
  FindOutputsSizedByData();
  return absl::OkStatus();
}

void Library::ReadOutputShapes() {
  for (int i = 0; i < model_->num_outputs; ++i) {
    std::vector<int64_t>& shape = description_.outputs[i].shape;
    std::copy_n(model_->output_shape(context_.get(), i), shape.size(), shape.begin());
  }
}

void Library::FindOutputsSizedByData() {
  ReadOutputShapes();
  is_sized_by_data_.clear();
  for (LibraryTensor& output : description_.outputs) {
    const bool is_state = std::ssize(is_sized_by_data_) >= model_->num_outputs;
    if (is_state) std::ranges::fill(output.shape, -1);
    is_sized_by_data_.push_back(is_state || std::ranges::count(output.shape, -1) > 0);
  }
}

absl::StatusOr<std::vector<Bytes>> Library::Run(std::span<const Bytes> inputs) {
  HONE_RETURN_IF_ERROR(CheckCounts(inputs.size(), outputs().size()));
  std::vector<const void*> input_data;
  for (const LibraryTensor& tensor : this->inputs()) {
    const Bytes& input = inputs[input_data.size()];
    if (input.size() != tensor.bytes()) {
      return absl::InvalidArgumentError(absl::StrCat("input \"", tensor.name, "\" takes ",
                                                     tensor.bytes(), " bytes, not ", input.size()));
    }
    input_data.push_back(input.data());
  }
  std::vector<Bytes> results;
  std::vector<void*> output_data;
  for (const LibraryTensor& tensor : outputs()) {
    const bool is_late = IsSizedByData(static_cast<int>(results.size()));
    results.push_back(is_late ? Bytes() : Bytes::Allocate(tensor.bytes()));
    output_data.push_back(is_late ? nullptr : results.back().mutable_data());
  }
  HONE_RETURN_IF_ERROR(LoadState(input_data));
  HONE_RETURN_IF_ERROR(Run(input_data, output_data));
  ReadOutputShapes();
  for (int i = 0; i < model_->num_outputs; ++i) {
    if (!IsSizedByData(i)) continue;
    results[i] = Bytes::Copy(model_->output_data(context_.get(), i), outputs()[i].bytes());
  }
  HONE_RETURN_IF_ERROR(ReadState(results));
  return results;
}

absl::Status Library::Run(std::span<const void* const> inputs, std::span<void* const> outputs) {
  HONE_RETURN_IF_ERROR(CheckCounts(inputs.size(), outputs.size()));
  return StatusOf(model_->run(context_.get(), Part(inputs, false).data(), outputs.data()));
}

absl::StatusOr<std::vector<double>> Library::Profile(std::span<const void* const> inputs,
                                                     std::span<void* const> outputs) {
  HONE_RETURN_IF_ERROR(CheckCounts(inputs.size(), outputs.size()));
  std::vector<double> seconds(description_.subgraph_count);
  HONE_RETURN_IF_ERROR(StatusOf(
      model_->profile(context_.get(), Part(inputs, false).data(), outputs.data(), seconds.data())));
  return seconds;
}

}  // namespace hone

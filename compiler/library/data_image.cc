#include "compiler/library/data_image.h"

#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace hone {

// The host's structs are copied as they are, which suits every target while all are alike in this.
static_assert(sizeof(void*) == 8 && std::endian::native == std::endian::little);

std::string DataDirectives(std::string_view bytes,
                           const std::map<const void*, std::string>& pointers) {
  std::string text;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    const auto pointer = pointers.find(static_cast<const void*>(bytes.begin()));
    absl::StrAppend(&text, ".quad ",
                    pointer == pointers.end() ? absl::StrCat(word) : pointer->second, "\n");
  }
  for (const char byte : bytes) absl::StrAppend(&text, ".byte ", static_cast<uint8_t>(byte), "\n");
  return text;
}

void* DataImage::AddArray(size_t bytes) {
  char* data = arrays_.emplace_back(Bytes::Allocate(bytes)).mutable_data();
  labels_[data] = absl::StrCat(".Larray", arrays_.size());
  return std::memset(data, 0, bytes);
}

std::string DataImage::ToAssembly(const std::string& symbol) const {
  std::string text = absl::StrCat(".balign 8\n.globl ", symbol, "\n", symbol, ":\n");
  for (const Bytes& array : arrays_) {
    absl::StrAppend(&text, ".balign 8\n", labels_.at(array.data()), ":\n",
                    DataDirectives(array.view(), pointers_));
  }
  return text;
}

}  // namespace hone

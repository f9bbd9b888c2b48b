#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

// The parts of ELF that Hone needs once a library is linked.
class ElfFile {
 public:
  // Nothing unless `bytes` is a whole 64-bit little-endian shared object. They must outlive it.
  static std::optional<ElfFile> Parse(std::string_view bytes);

  int machine() const { return header_.e_machine; }
  std::optional<std::string_view> Contents(std::string_view section) const;
  const Elf64_Shdr* Find(std::string_view section) const;  // or null

  // The file with new contents for the last section in memory: these go between the two parts.
  struct Split {
    std::string before;
    std::string after;
  };
  // `size` is a multiple of 8.
  Split ResizeLastSection(std::string_view section, int64_t size) const;

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace hone

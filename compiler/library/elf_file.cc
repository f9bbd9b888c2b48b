#include "compiler/library/elf_file.h"

#include <cstring>

#include "base/check.h"

namespace hone {
namespace {

bool Holds(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

template <typename Entry>
bool ReadTable(std::string_view bytes, uint64_t offset, size_t count, std::vector<Entry>& table) {
  if (count == 0 || !Holds(bytes, offset, count * sizeof(Entry))) return false;
  table.resize(count);
  std::memcpy(table.data(), bytes.data() + offset, count * sizeof(Entry));
  return true;
}

template <typename Entry>
void WriteTable(std::string& bytes, uint64_t offset, const std::vector<Entry>& table) {
  HONE_CHECK(Holds(bytes, offset, table.size() * sizeof(Entry)));
  std::memcpy(bytes.data() + offset, table.data(), table.size() * sizeof(Entry));
}

}  // namespace

std::optional<ElfFile> ElfFile::Parse(std::string_view bytes) {
  ElfFile file;
  file.bytes_ = bytes;
  Elf64_Ehdr& header = file.header_;
  if (bytes.size() < sizeof header || !bytes.starts_with(ELFMAG)) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_type != ET_DYN || header.e_shstrndx >= header.e_shnum ||
      !ReadTable(bytes, header.e_phoff, header.e_phnum, file.segments_) ||
      !ReadTable(bytes, header.e_shoff, header.e_shnum, file.sections_)) {
    return std::nullopt;
  }
  for (const Elf64_Phdr& segment : file.segments_) {
    if (!Holds(bytes, segment.p_offset, segment.p_filesz)) return std::nullopt;
  }
  for (const Elf64_Shdr& section : file.sections_) {
    if (section.sh_type != SHT_NOBITS && !Holds(bytes, section.sh_offset, section.sh_size)) {
      return std::nullopt;
    }
  }
  if (file.sections_[header.e_shstrndx].sh_type != SHT_STRTAB) return std::nullopt;
  return file;
}

const Elf64_Shdr* ElfFile::Find(std::string_view section) const {
  const Elf64_Shdr& table = sections_[header_.e_shstrndx];
  const std::string_view names = bytes_.substr(table.sh_offset, table.sh_size);
  for (const Elf64_Shdr& candidate : sections_) {
    if (candidate.sh_type != SHT_PROGBITS || candidate.sh_name >= names.size()) continue;
    const std::string_view name = names.substr(candidate.sh_name);
    if (name.substr(0, name.find('\0')) == section) return &candidate;
  }
  return nullptr;
}

std::optional<std::string_view> ElfFile::Contents(std::string_view section) const {
  const Elf64_Shdr* found = Find(section);
  if (found == nullptr) return std::nullopt;
  return bytes_.substr(found->sh_offset, found->sh_size);
}

ElfFile::Split ElfFile::ResizeLastSection(std::string_view section, int64_t size) const {
  const Elf64_Shdr* last = Find(section);
  HONE_CHECK(last != nullptr);
  const uint64_t end = last->sh_offset + last->sh_size;
  const uint64_t growth = size - last->sh_size;

  std::vector<Elf64_Phdr> segments = segments_;
  for (Elf64_Phdr& segment : segments) {
    HONE_CHECK(segment.p_vaddr <= last->sh_addr);
    if (segment.p_type != PT_LOAD || segment.p_vaddr != last->sh_addr) continue;
    segment.p_filesz += growth;
    segment.p_memsz += growth;
  }
  std::vector<Elf64_Shdr> sections = sections_;
  for (Elf64_Shdr& other : sections) {
    if (other.sh_offset >= end) other.sh_offset += growth;
  }
  sections[last - sections_.data()].sh_size = size;
  Elf64_Ehdr header = header_;
  header.e_shoff += growth;

  Split split{std::string(bytes_.substr(0, last->sh_offset)), std::string(bytes_.substr(end))};
  WriteTable(split.before, 0, std::vector{header});
  WriteTable(split.before, header_.e_phoff, segments);
  WriteTable(split.after, header_.e_shoff - end, sections);
  return split;
}

}  // namespace hone

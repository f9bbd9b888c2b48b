#include "worker/class_name.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"

namespace hone {
namespace {

// "intel-xeon-gold-6230" for "Intel(R) Xeon(R) Gold 6230 CPU @ 2.10GHz".
std::string Slug(const std::string& cpu) {
  std::string text =
      absl::StrReplaceAll(absl::AsciiStrToLower(cpu.substr(0, cpu.find('@'))),
                          {{"(r)", ""}, {"(tm)", ""}, {"cpu", ""}, {"processor", ""}});
  for (char& letter : text) letter = absl::ascii_isalnum(letter) ? letter : ' ';
  text.resize(std::min<size_t>(text.size(), 40));
  const std::string slug = absl::StrJoin(absl::StrSplit(text, ' ', absl::SkipEmpty()), "-");
  return slug.empty() ? "any" : slug;
}

}  // namespace

std::string ClassName(const v1::DeviceClass& kind, const std::string& identity,
                      const std::string& suffix) {
  return absl::StrCat(Slug(kind.cpu()), "-", Sha256Hex(identity).substr(0, 4), "_",
                      absl::StrReplaceAll(kind.target(), {{"+", "."}, {":", "."}}), suffix);
}

}  // namespace hone

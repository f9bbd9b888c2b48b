#include "compiler/onnx/refusal.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace hone::onnx {
namespace {

// The length of the UTF-8 character that the text starts with, or 0 if there is none.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t point = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0x80, 0x800, 0x10000};
  const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= kSmallest[length - 2] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

std::string Formula(const Index& index);

std::string Operand(const Index& index) {
  const bool is_plain = index.is_constant() || (index.terms()[0].atom->is_leaf() &&
                                                index == Index::Of(index.terms()[0].atom));
  return is_plain ? Formula(index) : "(" + Formula(index) + ")";
}

std::string Formula(const Atom& atom) {
  if (atom.is_leaf()) return SizeMark(atom.id);
  if (atom.kind == Atom::Kind::kProduct) return Operand(atom.left) + "*" + Operand(atom.right);
  if (atom.kind == Atom::Kind::kDiv) return Operand(atom.left) + "/" + Operand(atom.right);
  if (atom.kind == Atom::Kind::kMod) return Operand(atom.left) + "%" + Operand(atom.right);
  return Join({atom.kind == Atom::Kind::kMin ? "min(" : "max(", atom.left, ",", atom.right, ")"});
}

std::string Formula(const Index& index) {
  std::string text;
  for (const auto& [factor, atom] : index.terms()) {
    if (factor < 0 || !text.empty()) text += factor < 0 ? "-" : "+";
    const bool divides = atom->kind == Atom::Kind::kDiv || atom->kind == Atom::Kind::kMod;
    if (std::abs(factor) != 1) text += Join({std::abs(factor), "*"});
    text += divides && factor != 1 ? "(" + Formula(*atom) + ")" : Formula(*atom);
  }
  if (index.offset() > 0 && !text.empty()) text += "+";
  return index.offset() != 0 || text.empty() ? text + std::to_string(index.offset()) : text;
}

}  // namespace

std::string SizeMark(int id) { return Join({kSizeMarkStart, id, kSizeMarkEnd}); }

Phrase::Phrase(Quoted quoted) : text('"' + Printable(quoted.name) + '"') {}
Phrase::Phrase(DType type) : text(DTypeName(type)) {}
Phrase::Phrase(const Index& size) : text(Formula(size)) {}
Phrase::Phrase(const Shape& shape) : text("[") {
  for (const Index& extent : shape) text += (text.size() > 1 ? "," : "") + Formula(extent);
  text += "]";
}
Phrase::Phrase(const std::vector<int64_t>& numbers)
    : Phrase(Shape(numbers.begin(), numbers.end())) {}

std::string Join(std::initializer_list<Phrase> phrases) {
  std::string text;
  for (const Phrase& phrase : phrases) text += phrase.text;
  return text;
}

bool IsText(std::string_view name) {
  while (!name.empty()) {
    const size_t length = CharacterLength(name);
    if (length == 0 || name[0] == '\0') return false;
    name.remove_prefix(length);
  }
  return true;
}

std::string Printable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const size_t length = CharacterLength(name);
    if (length == 0 || absl::ascii_iscntrl(name[0])) {
      absl::StrAppend(&text, "\\x", absl::Hex(static_cast<uint8_t>(name[0]), absl::kZeroPad2));
    } else {
      text += name.substr(0, length);
    }
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string ShellWord(std::string_view name) {
  const std::string text = Printable(name);
  const bool is_plain = std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-+./:,=@").find(c) != std::string::npos;
  });
  return is_plain ? text : "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

void Throw(absl::StatusCode code, std::initializer_list<Phrase> phrases) {
  throw Refusal(code, Join(phrases));
}

}  // namespace hone::onnx

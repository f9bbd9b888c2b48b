#include "compiler/onnx/file/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/integers.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kTruncated = "the .npy file is truncated";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f2", DType::kFloat16},  {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
    {"i1", DType::kInt8},     {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},    {"u1", DType::kUint8},   {"u2", DType::kUint16},
    {"u4", DType::kUint32},   {"u8", DType::kUint64},  {"b1", DType::kBool},
    {"V2", DType::kBfloat16}, {"V1", DType::kUint8},
};

// The header is a Python dictionary literal.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : text_(text) {}

  bool Take(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\n"), text_.size()));
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) { Check(Take(token)); }

  std::string_view String() {
    const std::string_view quote = Take("\"") ? "\"" : "'";
    if (quote == "'") Expect(quote);
    const size_t length = text_.find(quote);
    Check(length != std::string_view::npos);
    const std::string_view value = text_.substr(0, length);
    text_.remove_prefix(length + 1);
    return value;
  }

  std::vector<int64_t> Tuple() {
    std::vector<int64_t> values;
    for (Expect("("); !Take(")"); Take(",")) {
      const auto [end, error] =
          std::from_chars(text_.data(), text_.data() + text_.size(), values.emplace_back());
      Check(error == std::errc());
      text_.remove_prefix(end - text_.data());
      Take("L");  // from Python 2
    }
    return values;
  }

  static void Check(bool is_valid) { Require(is_valid, "the .npy header is damaged"); }

 private:
  std::string_view text_;
};

struct Header {
  DType type;
  bool is_big_endian;
  bool is_column_major;
  std::vector<int64_t> shape;
};

Header ParseHeader(std::string_view text) {
  HeaderReader reader(text);
  std::string_view descr;
  std::optional<bool> is_column_major;
  std::optional<std::vector<int64_t>> shape;
  for (reader.Expect("{"); !reader.Take("}"); reader.Take(",")) {
    const std::string_view key = reader.String();
    reader.Expect(":");
    if (key == "descr") {
      Require(!reader.Take("["), "the array holds records, not numbers");
      descr = reader.String();
    } else if (key == "shape") {
      shape = reader.Tuple();
    } else {
      HeaderReader::Check(key == "fortran_order");
      is_column_major = reader.Take("True");
      if (is_column_major == false) reader.Expect("False");
    }
  }
  if (descr.empty() || !is_column_major || !shape) Refuse("the .npy header is incomplete");
  for (const auto& [code, type] : kTypeCodes) {
    if (descr.substr(1) == code && std::string_view("<>|=").find(descr[0]) != std::string::npos) {
      return {type, descr[0] == '>', *is_column_major, *shape};
    }
  }
  Refuse("the array has the type ", Quoted{descr}, "\nconvert it to a plain number type");
}

Bytes Rearranged(const Header& header, const Bytes& stored) {
  const int size = ByteSize(header.type);
  Bytes data = Bytes::Allocate(stored.size());
  for (int64_t position = 0; position < stored.size() / size; ++position) {
    int64_t source = position;
    if (header.is_column_major) {
      source = 0;
      int64_t rest = position;
      for (size_t axis = header.shape.size(); axis-- > 0; rest /= header.shape[axis]) {
        source = source * header.shape[axis] + rest % header.shape[axis];
      }
    }
    char* element = data.mutable_data() + position * size;
    std::memcpy(element, stored.data() + source * size, size);
    if (header.is_big_endian) std::reverse(element, element + size);
  }
  return data;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

TensorData DecodeNpy(const Bytes& file) {
  const std::string_view bytes = file.view();
  Require(IsNpy(bytes) && bytes.size() >= 12, kTruncated);
  const int version = static_cast<uint8_t>(bytes[6]);
  Require(version >= 1 && version <= 3, "the .npy format version ", version, " is unknown");
  const size_t header_start = version == 1 ? 10 : 12;
  size_t header_size = 0;
  std::memcpy(&header_size, bytes.data() + 8, header_start - 8);
  Require(header_size <= bytes.size() - header_start, kTruncated);

  const Header header = ParseHeader(bytes.substr(header_start, header_size));
  CheckRank(header.shape.size());
  const size_t start = header_start + header_size;
  const int64_t size = CheckedBytes(header.type, header.shape);
  Require(bytes.size() - start >= size, kTruncated, ": ", header.type, " ", header.shape, " needs ",
          size, " bytes, and it has ", bytes.size() - start);
  const Bytes stored = file.Slice(start, size);
  return {header.type, header.shape,
          header.is_big_endian || header.is_column_major ? Rearranged(header, stored) : stored};
}

std::string EncodeNpy(const TensorData& tensor) {
  const std::string_view code =
      IsCode(tensor.type)
          ? "V1"
          : std::ranges::find(kTypeCodes, tensor.type, [](auto e) { return e.second; })->first;
  std::string header = Join({"{'descr': '", ByteSize(tensor.type) == 1 ? "|" : "<", code,
                             "', 'fortran_order': False, 'shape': ("});
  for (const int64_t extent : tensor.shape) header += Join({extent, ", "});
  header += ")}";
  constexpr int64_t kPrefixSize = 10;
  header.resize(RoundUp(kPrefixSize + std::ssize(header) + 1, 64) - kPrefixSize, ' ');
  header.back() = '\n';
  const std::string sizes = {1, 0, static_cast<char>(header.size() % 256),
                             static_cast<char>(header.size() / 256)};
  return Join({kMagic, sizes, header}).append(tensor.data.view());
}

}  // namespace hone::onnx

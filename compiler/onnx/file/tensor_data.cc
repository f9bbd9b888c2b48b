#include "compiler/onnx/file/tensor_data.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "absl/strings/numbers.h"
#include "compiler/ir/scalar.h"
#include "compiler/onnx/limits.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

std::optional<DType> TypeOf(int64_t number) {
  return number == static_cast<uint8_t>(number) ? DTypeFromNumber(static_cast<int>(number))
                                                : std::nullopt;
}

Bytes FromSideFile(const TensorProto& tensor, int64_t size, const SideFiles& side_files) {
  const auto number = [&](const std::string& key, int64_t value) {
    const auto entry = tensor.external_data.find(key);
    Require(entry == tensor.external_data.end() ||
                (absl::SimpleAtoi(entry->second, &value) && value >= 0),
            "its ", key, " in the weights file is not a size");
    return value;
  };
  const std::string& location = tensor.external_data.at("location");
  const auto file = side_files.find(location);
  Require(file != side_files.end(), "its elements are in another file, ", Quoted{location});
  const int64_t offset = number("offset", 0);
  const int64_t length = number("length", size);
  Require(length == size || length == 0, "it needs ", size, " bytes, but its length in ",
          Quoted{location}, " is ", length);
  const auto available = static_cast<int64_t>(file->second.size());
  Require(offset <= available - size, "the weights file ", Quoted{location},
          " is too short: it has ", available, " bytes, and ", size, " are needed at offset ",
          offset, "\ndownload or export it again");
  return file->second.Slice(offset, size);
}

// From float_data, int32_data and the other typed fields.
Bytes FromRuns(const TensorProto& tensor, DType type, int64_t size, const Bytes& file) {
  const int element_bytes = ByteSize(type);
  const bool is_fixed = IsFloat(type) && !IsHalf(type);
  int64_t present = 0;
  for (const auto& [run_element_bytes, bytes] : tensor.runs) {
    Require(run_element_bytes == (is_fixed ? element_bytes : 0), "its elements are not ", type);
    present += is_fixed ? std::ssize(bytes)
                        : element_bytes * std::ranges::count_if(
                                              bytes, [](char byte) { return (byte & 0x80) == 0; });
  }
  Require(present == size, "the shape ", tensor.dims, " needs ", size / element_bytes,
          " elements, but it has ", present / element_bytes);
  if (is_fixed && tensor.runs.size() == 1) {
    return file.Slice(tensor.runs[0].bytes.data() - file.data(), size);
  }
  Bytes data = Bytes::Allocate(size);
  char* next = data.mutable_data();
  for (const TensorProto::Run& run : tensor.runs) {
    if (is_fixed) {
      next = std::ranges::copy(run.bytes, next).out;
      continue;
    }
    for (std::string_view rest = run.bytes; !rest.empty(); next += element_bytes) {
      Scalar::FromBits(type, TakeVarint(rest)).Write(next, 0);
    }
  }
  return data;
}

// Compiled code takes a bool to be 0 or 1.
Bytes PlainBools(const Bytes& stored) {
  Bytes data = Bytes::Allocate(stored.size());
  std::ranges::transform(stored.view(), data.mutable_data(), [](char byte) { return byte != 0; });
  return data;
}

// A file fills each byte from its low bits up.
Bytes OneInEachByte(const Bytes& packed, int64_t count, int bits) {
  Bytes data = Bytes::Allocate(count);
  const char* from = packed.data();
  char* to = data.mutable_data();
  for (int64_t i = 0; i < count; ++i) {
    to[i] = static_cast<char>(from[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1));
  }
  return data;
}

TensorData Densified(const TensorData& values, const TensorData& indices,
                     const std::vector<int64_t>& shape) {
  const int element_bytes = ByteSize(values.type);
  const int64_t size = CheckedBytes(values.type, shape);
  if (size > kMaxShapeWork * 16) Unsupported("a sparse tensor of ", size, " bytes is too large");
  const int64_t count = std::ssize(values.data.view()) / element_bytes;
  // An index is one row-major position, or one subscript for each axis.
  const std::vector extents = indices.shape.size() == 1 ? std::vector{size / element_bytes} : shape;
  Require(indices.type == DType::kInt64 && indices.data.size() == count * extents.size() * 8,
          "its sparse indices do not match its values");
  Bytes data = Bytes::Allocate(size);
  std::memset(data.mutable_data(), 0, size);
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = Scalar::Read(indices.type, indices.data.data(), next++).AsInteger();
      Require(index >= 0 && index < extent, "the sparse index ", index, " is out of range");
      position = position * extent + index;
    }
    Scalar::Read(values.type, values.data.data(), i).Write(data.mutable_data(), position);
  }
  return {values.type, shape, data};
}

}  // namespace

std::string ElementTypeName(int64_t number) {
  static const std::map<int64_t, std::string> kOthers = {
      {0, "undefined"},   {8, "string"},      {14, "complex64"}, {15, "complex128"},
      {24, "float8e8m0"}, {27, "float6e2m3"}, {28, "float6e3m2"}};
  if (const std::optional<DType> type = TypeOf(number)) return std::string(DTypeName(*type));
  return kOthers.contains(number) ? kOthers.at(number) : Join({"number ", number});
}

DType StoredType(int64_t number) {
  const std::optional<DType> type = TypeOf(number);
  if (!type) Unsupported("the type ", ElementTypeName(number), " is not supported");
  return *type;
}

DType SupportedType(int64_t number) {
  const DType type = StoredType(number);
  if (IsCode(type)) Unsupported("the type ", type, " is not supported here");
  return type;
}

void CheckRank(size_t rank) {
  if (rank > kMaxRank) Unsupported("rank ", rank, " is over the limit of ", kMaxRank);
}

int64_t CheckedBytes(DType type, const std::vector<int64_t>& shape) {
  int64_t bytes = ByteSize(type);
  for (const int64_t extent : shape) {
    Require(extent >= 0, "the shape ", shape, " has a negative size");
    if (extent > kMaxTensorBytes / bytes) {
      Unsupported("a tensor of ", type, " ", shape, " is over the limit of ", kMaxTensorBytes >> 30,
                  " GiB");
    }
    bytes *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

TensorData DecodeTensor(const TensorProto& tensor, const Bytes& file, const SideFiles& side_files) {
  CheckRank(std::max(tensor.dims.size(), tensor.dense_dims.size()));
  TensorData result{.type = StoredType(tensor.data_type), .shape = tensor.dims};
  const int64_t bytes = CheckedBytes(result.type, result.shape);
  const int bits = BitWidth(result.type);
  const int64_t size = bits < 8 ? (bytes * bits + 7) / 8 : bytes;
  if (tensor.is_external) {
    result.data = FromSideFile(tensor, size, side_files);
  } else if (tensor.raw_data && !tensor.raw_data->empty()) {
    Require(tensor.raw_data->size() == size, result.type, " ", result.shape, " needs ", size,
            " bytes, but it has ", tensor.raw_data->size());
    result.data = file.Slice(tensor.raw_data->data() - file.data(), size);
  } else {
    result.data = FromRuns(tensor, result.type, size, file);
  }
  if (bits < 8) result.data = OneInEachByte(result.data, bytes, bits);
  if (result.type == DType::kBool) result.data = PlainBools(result.data);
  if (tensor.sparse_indices == nullptr) return result;
  return Densified(result, DecodeTensor(*tensor.sparse_indices, file, side_files),
                   tensor.dense_dims);
}

}  // namespace hone::onnx

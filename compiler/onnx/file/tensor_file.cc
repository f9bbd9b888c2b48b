#include "compiler/onnx/file/tensor_file.h"

#include "base/file.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/npy.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/refusal.h"

namespace hone {

absl::StatusOr<TensorData> ReadTensorFile(const std::filesystem::path& path) {
  return onnx::Refusable(path.native(), [&] {
    const Bytes bytes = onnx::ReadInputFile(path);
    onnx::Require(bytes.size() > 0, "the file is empty");
    if (onnx::IsNpy(bytes.view())) return onnx::DecodeNpy(bytes);
    onnx::Require(!bytes.view().starts_with("PK"),
                  "this is an .npz archive\nsave each array on its own with numpy.save");
    onnx::TensorProto tensor;
    try {
      tensor = onnx::ParseTensor(bytes.view());
    } catch (const onnx::Refusal&) {
      tensor.data_type = 0;
    }
    onnx::Require(
        tensor.data_type != 0,
        "neither a NumPy .npy file nor a whole ONNX .pb tensor\nwrite it with numpy.save");
    return onnx::DecodeTensor(tensor, bytes, {});
  });
}

absl::StatusOr<TensorData> ParseNpy(const std::string& name, const Bytes& contents) {
  return onnx::Refusable(name, [&] {
    onnx::Require(onnx::IsNpy(contents.view()), "not a NumPy array");
    return onnx::DecodeNpy(contents);
  });
}

absl::Status WriteNpyFile(const std::filesystem::path& path, const TensorData& tensor) {
  return WriteFileAtomically(path, onnx::EncodeNpy(tensor));
}

}  // namespace hone

// Any bytes, as a .npy or .pb file, give a refusal or a tensor that survives being written.

#include "compiler/onnx/file/npy.h"
#include "compiler/onnx/file/tensor_file.h"
#include "tests/compiler/onnx/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto tensor = hone::ReadTensorFile(hone::InputFile(data, size));
  if (!tensor.ok()) return 0;
  const std::string written = hone::onnx::EncodeNpy(*tensor);
  const hone::TensorData again =
      hone::onnx::DecodeNpy(hone::Bytes::Copy(written.data(), written.size()));
  // NumPy has no names for the types of codes.
  const hone::DType type = IsCode(tensor->type) ? hone::DType::kUint8 : tensor->type;
  HONE_CHECK(again.type == type && again.shape == tensor->shape &&
             again.data.view() == tensor->data.view());
  return 0;
}

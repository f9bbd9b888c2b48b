#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace hone::onnx {

// What a model's file says about itself.
struct Metadata {
  std::string producer_name;
  std::string domain;
  std::optional<int64_t> version;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> custom;
};

}  // namespace hone::onnx

#include "store/mix_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/precision_name.h"

namespace hone {
namespace {

// The shortest text that reads back the same.
std::string Exact(auto value) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value).ptr};
}

absl::Status Expected(const char* form) {
  return absl::InvalidArgumentError(absl::StrCat("expected \"", form, "\""));
}

absl::Status ReadBound(std::span<const std::string> words, v1::PrecisionMix& mix) {
  double bound = 0;
  double error = 0;
  int held_out = 0;
  if (words.size() != 8 || !absl::SimpleAtod(words[1], &bound) || !(bound > 0) ||
      !std::isfinite(bound) || words[2] != "measured" || !absl::SimpleAtod(words[3], &error) ||
      !std::isfinite(error) || words[4] != "samples" || !absl::SimpleAtoi(words[5], &held_out) ||
      words[6] != "model") {
    return Expected("max-error NUMBER measured NUMBER samples COUNT model HASH");
  }
  mix.set_max_error(bound);
  mix.set_error(error);
  mix.set_held_out(held_out);
  mix.set_model_hash(words[7]);
  return absl::OkStatus();
}

absl::Status ReadLayer(std::span<const std::string> words, v1::PrecisionMix& mix) {
  constexpr char kForm[] = "layer KEY PRECISION CHANNEL:CENTRE:SCALE...";
  const std::optional<v1::Precision> precision = PrecisionNamed(words.size() > 2 ? words[2] : "");
  if (!precision) return Expected(kForm);
  if (std::ranges::count(mix.layers(), words[1], &v1::PrecisionMix::Layer::key) > 0) {
    return absl::InvalidArgumentError("an earlier line has this layer already");
  }
  mix.set_lowest(std::max(mix.lowest(), *precision));
  v1::PrecisionMix::Layer& layer = *mix.add_layers();
  layer.set_key(words[1]);
  layer.set_precision(*precision);
  for (const std::string& word : words.subspan(3)) {
    const std::vector<std::string> parts = absl::StrSplit(word, ':');
    if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], layer.mutable_channels()->Add()) ||
        !absl::SimpleAtof(parts[1], layer.mutable_centers()->Add()) ||
        !absl::SimpleAtof(parts[2], layer.mutable_scales()->Add())) {
      return Expected(kForm);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string MixText(const v1::PrecisionMix& mix) {
  std::string text = absl::StrCat("\nprecision ", PrecisionName(mix.lowest()), "\n");
  if (mix.has_max_error()) {
    absl::StrAppend(&text, "max-error ", Exact(mix.max_error()), " measured ", Exact(mix.error()),
                    " samples ", mix.held_out(), " model ", mix.model_hash(), "\n");
  }
  for (const v1::PrecisionMix::Layer& layer : mix.layers()) {
    if (layer.precision() == v1::PRECISION_FP32) continue;
    absl::StrAppend(&text, "\n# ", absl::Utf8SafeCEscape(layer.name()), "\nlayer ", layer.key(),
                    " ", PrecisionName(layer.precision()));
    const int count = std::min({layer.channels_size(), layer.centers_size(), layer.scales_size()});
    for (int i = 0; i < count; ++i) {
      absl::StrAppend(&text, " ", layer.channels(i), ":", Exact(layer.centers(i)), ":",
                      Exact(layer.scales(i)));
    }
    text += "\n";
  }
  return text;
}

absl::StatusOr<bool> ReadMixLine(std::span<const std::string> words, v1::PrecisionMix& mix) {
  absl::Status status;
  if (words[0] == "precision") {
    const std::optional<v1::Precision> lowest = PrecisionNamed(words.size() == 2 ? words[1] : "");
    if (!lowest) return Expected("precision fp32|bf16|fp16|int8|int4");
    mix.set_lowest(std::max(mix.lowest(), *lowest));
  } else if (words[0] == "max-error") {
    status = ReadBound(words, mix);
  } else if (words[0] == "layer") {
    status = ReadLayer(words, mix);
  } else {
    return false;
  }
  if (!status.ok()) return status;
  return true;
}

}  // namespace hone

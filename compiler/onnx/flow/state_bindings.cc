#include "compiler/onnx/flow/state_bindings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "compiler/onnx/refusal.h"
#include "compiler/onnx/survey.h"

namespace hone::onnx {
namespace {

// The output's name, if the input's fits its pattern. A name may itself hold a "*".
std::optional<std::string> OutputFor(const std::string& input, const std::string& from,
                                     const std::string& to) {
  if (input == from) return to;
  const size_t star = from.find('*');
  const size_t place = to.find('*');
  if (star == from.npos || place == to.npos || input.size() + 1 < from.size() ||
      !input.starts_with(from.substr(0, star)) || !input.ends_with(from.substr(star + 1))) {
    return std::nullopt;
  }
  return std::string(to).replace(place, 1, input.substr(star, input.size() + 1 - from.size()));
}

class Producers {
 public:
  explicit Producers(const GraphProto& graph) : graph_(graph) {
    for (const NodeProto& node : graph.nodes) {
      for (const std::string& name : node.outputs) nodes_[name] = &node;
    }
  }

  bool Has(const std::string& name) const {
    return !name.empty() && (nodes_.contains(name) ||
                             std::ranges::count(graph_.outputs, name, &ValueInfoProto::name));
  }

  void FindUpdate(StateBinding& state) const {
    const std::string name = Original(state.output);
    if (!nodes_.contains(name)) return;
    const NodeProto& node = *nodes_.at(name);
    const auto output = std::ranges::find(node.outputs, name) - node.outputs.begin();
    const auto takes_it = [&](ptrdiff_t input) {
      return input < std::ssize(node.inputs) && Original(node.inputs[input]) == state.input;
    };
    const std::string type = node.domain + "." + node.op_type;
    // These overwrite rows, which no other node may still want.
    const bool overwrites = type == ".TensorScatter" || type == "com.microsoft.GroupQueryAttention";
    // By operator, the input that is the past of its output 0.
    static const std::map<std::string, int> kPasts = {{".Concat", 0},
                                                      {".TensorScatter", 0},
                                                      {".Attention", 3},
                                                      {"com.microsoft.GroupQueryAttention", 2},
                                                      {"com.microsoft.MultiHeadAttention", 5}};
    const auto past = kPasts.find(type);
    if (past == kPasts.end() || (past->second > 0 && (output < 1 || output > 2)) ||
        !takes_it(past->second + output) || (overwrites && Readers(state.input) > 1)) {
      return;
    }
    state.updated = name;
    state.grows = type != ".TensorScatter";
    state.axis = -2;
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.name == "axis" && attribute.ints.size() == 1) state.axis = attribute.ints[0];
    }
  }

 private:
  std::string Original(std::string name) const {
    for (size_t step = 0; step < graph_.nodes.size() && nodes_.contains(name); ++step) {
      const NodeProto& node = *nodes_.at(name);
      if (node.op_type != "Identity" || node.inputs.size() != 1) break;
      name = node.inputs[0];
    }
    return name;
  }

  // Of its elements. A nested graph may be one.
  int64_t Readers(const std::string& input) const {
    const auto is_it = [&](const std::string& name) { return Original(name) == input; };
    int64_t count = std::ranges::count_if(graph_.outputs, is_it, &ValueInfoProto::name);
    for (const NodeProto& node : graph_.nodes) {
      if (node.op_type == "Identity" || node.op_type == "Shape" || node.op_type == "Size") continue;
      count += std::ranges::count_if(node.inputs, is_it);
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph != nullptr && Mentions(*attribute.graph, is_it)) ++count;
      }
    }
    return count;
  }

  static bool Mentions(const GraphProto& body,
                       const std::function<bool(const std::string&)>& is_it) {
    const auto is_nested = [&](const AttributeProto& attribute) {
      return attribute.graph != nullptr && Mentions(*attribute.graph, is_it);
    };
    return std::ranges::any_of(body.outputs, is_it, &ValueInfoProto::name) ||
           std::ranges::any_of(body.nodes, [&](const NodeProto& node) {
             return std::ranges::any_of(node.inputs, is_it) ||
                    std::ranges::any_of(node.attributes, is_nested);
           });
  }

  const GraphProto& graph_;
  std::map<std::string, const NodeProto*> nodes_;  // by output
};

// What is left of a name without the words that tell an input from an output.
std::string StemOf(const std::string& name) {
  std::string stem = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"past_key_values", ""},
                                                                       {"present_key_values", ""},
                                                                       {"past", ""},
                                                                       {"present", ""},
                                                                       {"input", ""},
                                                                       {"output", ""},
                                                                       {"previous", ""},
                                                                       {"prev", ""},
                                                                       {"next", ""},
                                                                       {"new", ""},
                                                                       {"updated", ""},
                                                                       {"_in", ""},
                                                                       {"_out", ""},
                                                                       {"in_", ""},
                                                                       {"out_", ""}});
  std::erase_if(stem, [](char c) { return !absl::ascii_isalnum(c); });
  // As in h0 and hn, or state and stateN.
  const bool is_marked = stem.size() == 2 ? !absl::ascii_isdigit(stem[0]) : stem == "staten";
  if (is_marked && (stem.back() == 'n' || stem.back() == '0')) stem.pop_back();
  return stem;
}

bool SoundsLikeState(const std::string& input) {
  const std::string name = absl::AsciiStrToLower(input);
  const auto has = [&](const char* word) { return name.find(word) != name.npos; };
  return std::ranges::any_of(std::array{"past", "state", "cache", "prev", "mem", "hidden"}, has) ||
         StemOf(input) == "h" || StemOf(input) == "c";
}

bool LookAlike(const OnnxSummary::Value& input, const OnnxSummary::Value& output) {
  const auto may_agree = [](const std::string& a, const std::string& b) {
    return a == b || !absl::ascii_isdigit(a[0]) || !absl::ascii_isdigit(b[0]);
  };
  return (input.type == output.type || output.type == "unknown") && input.name != output.name &&
         (output.dims.empty() || std::ranges::equal(input.dims, output.dims, may_agree));
}

}  // namespace

std::vector<StateBinding> BindStates(const GraphProto& graph,
                                     const std::vector<std::string>& flags) {
  if (flags.empty()) return {};
  const Producers producers(graph);
  std::vector<StateBinding> states;
  std::set<std::string> used;
  for (const ValueInfoProto* input : TrueInputs(graph)) {
    std::set<std::string> outputs;
    for (const std::string& flag : flags) {
      // A name may hold "=".
      for (size_t at = flag.find('='); at != flag.npos; at = flag.find('=', at + 1)) {
        const auto output = OutputFor(input->name, flag.substr(0, at), flag.substr(at + 1));
        if (!output || !producers.Has(*output)) continue;
        outputs.insert(*output);
        used.insert(flag);
      }
    }
    Require(outputs.size() <= 1, "--state: the input ", Quoted{input->name},
            " is given two different outputs");
    if (outputs.empty()) continue;
    producers.FindUpdate(states.emplace_back(StateBinding{input->name, *outputs.begin()}));
  }
  for (const std::string& flag : flags) {
    Require(used.contains(flag), "--state: ", Quoted{flag},
            " names no input together with an output, as in 'past_key_values.*=present.*'"
            "\nhone inspect lists them, and those that look like state");
  }
  return states;
}

std::vector<std::string> SuggestStates(const OnnxSummary& summary) {
  std::multimap<std::string, const OnnxSummary::Value*> outputs;  // by stem
  for (const OnnxSummary::Value& output : summary.outputs) {
    outputs.emplace(StemOf(output.name), &output);
  }
  std::map<std::string, std::vector<std::string>> pairs;  // by the pattern that stands for them
  for (const OnnxSummary::Value& input : summary.inputs) {
    const std::string stem = StemOf(input.name);
    if (!SoundsLikeState(input.name) || outputs.count(stem) != 1) continue;
    const std::string& output = outputs.find(stem)->second->name;
    if (!LookAlike(input, *outputs.find(stem)->second)) continue;
    const auto [from, to] =
        std::mismatch(input.name.rbegin(), input.name.rend(), output.rbegin(), output.rend());
    std::string before(input.name.begin(), from.base());
    std::string after(output.begin(), to.base());
    // Up to a whole word.
    for (auto c = from.base(); c != input.name.end() && !absl::ascii_isdigit(*c); ++c) {
      before += *c;
      after += *c;
      if (!absl::ascii_isalnum(*c)) break;
    }
    pairs[before + "*=" + after + "*"].push_back(input.name + "=" + output);
  }
  std::vector<std::string> flags;
  for (const auto& [pattern, all] : pairs) flags.push_back(all.size() > 1 ? pattern : all[0]);
  return flags;
}

}  // namespace hone::onnx

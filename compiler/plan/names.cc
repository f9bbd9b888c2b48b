#include "compiler/plan/names.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/plan/make_plan.h"

namespace hone {
namespace {

constexpr size_t kMostModules = 16;
constexpr size_t kDeepestModule = 12;
// A job's summary holds the names, and must fit in one message.
constexpr size_t kMostNodes = 8000;
constexpr size_t kFewestNodesOfTask = 8;

std::string OperatorsOf(const v1::Plan::Call& call) {
  std::vector<std::string> operators;
  for (const v1::Plan::Node& node : call.nodes()) {
    if (std::ranges::count(operators, node.op_type()) == 0) operators.push_back(node.op_type());
  }
  return operators.empty() ? "Identity" : absl::StrJoin(operators, "+");
}

// Exporters write a node's modules into its name, as in "/encoder/layer.3/attention/MatMul".
// Numbered repeats count as one module. Without any, the operator stands in.
std::string ModuleOf(const v1::Plan::Call& call, size_t depth) {
  std::vector<std::string> scopes = absl::StrSplit(NameOf(call), '/', absl::SkipEmpty());
  if (scopes.size() < 2) return call.nodes().empty() ? "Identity" : call.nodes(0).op_type();
  scopes.resize(std::min(depth, scopes.size() - 1));
  std::string module;
  for (std::string& scope : scopes) {
    const size_t number = scope.find_last_not_of("0123456789") + 1;
    const bool is_numbered = number < scope.size() &&
                             (number == 0 || scope[number - 1] == '.' || scope[number - 1] == '_');
    absl::StrAppend(&module, "/", is_numbered ? scope.substr(0, number) + "*" : scope);
  }
  return module;
}

// The deepest at which the modules still make a short list.
size_t DepthOfModules(const v1::Plan& plan) {
  size_t depth = 1;
  for (; depth < kDeepestModule; ++depth) {
    std::set<std::string> modules;
    for (const v1::Plan::Call& call : plan.calls()) {
      if (std::string module = ModuleOf(call, depth + 1); module.starts_with('/')) {
        modules.insert(std::move(module));
      }
    }
    if (modules.size() > kMostModules) break;
  }
  return depth;
}

}  // namespace

const std::string& NameOf(const v1::Plan::Call& call) {
  return call.nodes().empty() ? call.name() : call.nodes(0).name();
}

std::vector<TaskNames> NamesOfTasks(const v1::Plan& plan) {
  std::vector<TaskNames> all(plan.tasks_size());
  const size_t depth = DepthOfModules(plan);
  const size_t most = std::max(kMostNodes / std::max<size_t>(all.size(), 1), kFewestNodesOfTask);
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      TaskNames& names = all[variant.task()];
      if (names.operators.empty()) names.operators = OperatorsOf(call);
      ++names.modules[ModuleOf(call, depth)];
      if (names.nodes.size() >= most) continue;
      if (call.nodes().empty()) names.nodes.push_back(call.name());
      for (const v1::Plan::Node& node : call.nodes()) names.nodes.push_back(node.name());
    }
  }
  return all;
}

v1::Plan WithoutNames(v1::Plan plan) {
  for (auto* ports : {plan.mutable_inputs(), plan.mutable_outputs()}) {
    for (v1::Plan::Port& port : *ports) {
      port.clear_name();
      for (std::string& name : *port.mutable_dim_names()) name.clear();
    }
  }
  plan.clear_states();
  for (v1::Plan::Call& call : *plan.mutable_calls()) {
    call.clear_name();
    call.clear_index_name();
    call.clear_nodes();
  }
  for (v1::Plan::Size& size : *plan.mutable_sizes()) size.clear_name();
  for (v1::Plan::Requirement& requirement : *plan.mutable_requirements()) {
    requirement.clear_message();
  }
  return plan;
}

}  // namespace hone

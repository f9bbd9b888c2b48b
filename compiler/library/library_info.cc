#include "compiler/library/library_info.h"

#include <nlohmann/json.hpp>

#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/gpu/backend.h"
#include "compiler/plan/names.h"
#include "compiler/precision_name.h"

namespace hone {
namespace {

using Json = nlohmann::json;

Json PortsToJson(const google::protobuf::RepeatedPtrField<v1::Plan::Port>& ports) {
  Json list = Json::array();
  for (const v1::Plan::Port& port : ports) {
    std::vector<std::string> dim_names(port.dim_names().begin(), port.dim_names().end());
    dim_names.resize(port.shape_size());
    list.push_back({{"name", port.name()},
                    {"dtype", DTypeName(static_cast<DType>(port.dtype()))},
                    {"shape", std::vector<int64_t>(port.shape().begin(), port.shape().end())},
                    {"dim_names", dim_names}});
  }
  return list;
}

bool PortsFromJson(const Json& list, std::vector<LibraryTensor>& tensors) {
  for (const Json& port : list) {
    const std::optional<DType> type = DTypeFromName(port.at("dtype").get<std::string>());
    if (!type) return false;
    tensors.push_back({port.at("name"), *type, port.at("shape"), port.at("dim_names")});
  }
  return true;
}

// The top of the info repeats those of the first output that has any, as most models have one list.
void AddLabels(const OutputLabels& labels, Json& info) {
  Json first;
  for (Json& output : info["outputs"]) {
    const auto found = labels.find(output["name"].get<std::string>());
    if (found == labels.end()) continue;
    std::visit([&](const auto& names) { output["class_labels"] = names; }, found->second.names);
    if (found->second.is_zipmap) output["zipmap"] = true;
    if (first.is_null()) first = output["class_labels"];
  }
  if (!first.is_null()) info["class_labels"] = std::move(first);
}

Json StatesToJson(const v1::Plan& plan) {
  google::protobuf::RepeatedPtrField<v1::Plan::Port> ports;
  for (const v1::Plan::State& state : plan.states()) *ports.Add() = state.input();
  Json list = PortsToJson(ports);
  for (int i = 0; i < plan.states_size(); ++i) {
    list[i].update({{"output", plan.states(i).output()}, {"position", plan.states(i).position()}});
  }
  return list;
}

bool IsOfInput(const v1::Plan::Size& size) { return size.block() == 0 && !size.name().empty(); }

// By block, whether each run goes through it exactly once.
std::vector<bool> UnconditionalBlocks(const v1::Plan& plan) {
  std::vector<bool> runs_once(plan.blocks_size(), true);
  for (int id = 0; id < plan.blocks_size(); ++id) {
    if (plan.blocks(id).condition() == "1") continue;
    const auto [first, limit] = std::minmax({id + 1, plan.blocks(id).otherwise()});
    std::fill(runs_once.begin() + first, runs_once.begin() + limit, false);
  }
  return runs_once;
}

// The names of the sizes n0, n1, ... of a call's subgraph, or null if the inputs do not give one.
Json SizeNames(const v1::Plan& plan, const v1::Plan::Call& call, const Subgraph& subgraph) {
  Json names = Json::array();
  for (const SizeUse& use : subgraph.sizes) {
    const v1::Plan::Size& size = plan.sizes(call.sizes().empty() ? use.id : call.sizes(use.id));
    if (!IsOfInput(size)) return nullptr;
    names[use.id] = size.name();
  }
  return names;
}

Json SubgraphsToJson(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                     const std::vector<std::string>& sources) {
  Json list = Json::array();
  const std::vector<TaskNames> names = NamesOfTasks(plan);
  for (int i = 0; i < plan.tasks_size(); ++i) {
    const Workload workload = WorkloadOf(tasks[i].subgraph);
    Json entry = {{"label", Describe(tasks[i].subgraph)},
                  {"key", SubgraphKey(plan.tasks(i).subgraph())},
                  {"operators", names[i].operators},
                  {"nodes", names[i].nodes},
                  {"modules", names[i].modules},
                  {"precision", PrecisionOf(tasks[i].subgraph)},
                  {"count", 0},
                  {"steps", tasks[i].kernel.steps.size()},
                  {"first_output", ""},
                  {"flops", workload.flops},
                  {"constant_bytes", workload.constant_bytes},
                  {"activation_bytes", workload.activation_bytes},
                  {"schedule", plan.tasks(i).schedule()}};
    for (const auto& [name, share] : {std::pair{"byte_share", workload.byte_share},
                                      {"bfloat16_share", workload.bfloat16_share},
                                      {"half_weight_share", workload.half_weight_share}}) {
      if (share > 0) entry[name] = share;
    }
    if (i < sources.size()) entry["source"] = sources[i];
    if (!tasks[i].subgraph.sizes.empty()) entry["definition"] = plan.tasks(i).subgraph();
    list.push_back(std::move(entry));
  }
  const std::vector<bool> runs_once = UnconditionalBlocks(plan);
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      Json& entry = list[variant.task()];
      const Json sizes =
          runs_once[call.block()] ? SizeNames(plan, call, tasks[variant.task()].subgraph) : Json();
      if (entry["count"] == 0) entry["first_output"] = call.name();
      entry["sizes"] = entry["count"] == 0 || entry["sizes"] == sizes ? sizes : Json();
      entry["count"] = entry["count"].get<int64_t>() + 1;
    }
  }
  return list;
}

Json CallsToJson(const v1::Plan& plan) {
  Json list = Json::array();
  for (const v1::Plan::Call& call : plan.calls()) {
    Json subgraphs = Json::array();
    for (const v1::Plan::Variant& variant : VariantsOf(call)) subgraphs.push_back(variant.task());
    list.push_back({{"node", NameOf(call)}, {"subgraphs", subgraphs}});
  }
  return list;
}

// At the main point, without the threads' scratch.
int64_t ArenaBytes(const v1::Plan& plan, std::span<const CompiledTask> tasks) {
  int64_t scratch = 0;
  for (const v1::Plan::Call& call : plan.calls()) {
    const CompiledTask& task = tasks[call.task()];
    scratch = std::max(scratch, task.kernel.shared_scratch_bytes.AtSizes(task.subgraph.Point()));
  }
  return plan.arena_bytes() + scratch;
}

Json RangesToJson(const v1::Plan& plan) {
  Json ranges = Json::object();
  for (const v1::Plan::Size& size : plan.sizes()) {
    if (!IsOfInput(size)) continue;
    ranges[size.name()] = {size.min(),
                           IsOpen({size.min(), size.max()}) ? Json() : Json(size.max())};
  }
  return ranges;
}

Json PointsToJson(const v1::Plan& plan) {
  Json points = Json::array();
  for (const v1::Plan::Point& point : plan.points()) {
    Json values;
    for (int id = 0; id < point.sizes_size(); ++id) {
      if (IsOfInput(plan.sizes(id))) values[plan.sizes(id).name()] = point.sizes(id);
    }
    if (!values.empty()) points.push_back(std::move(values));
  }
  return points;
}

}  // namespace

std::string WriteSizesInfo(const v1::Plan& plan) {
  return Json{{"ranges", RangesToJson(plan)}, {"points", PointsToJson(plan)}}.dump();
}

std::string WriteLibraryInfo(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                             int64_t weight_bytes, const LibraryOptions& options) {
  Json info = {
      {"hone_version", HONE_VERSION},
      {"codegen_version", options.gpu ? gpu::CodegenVersion(options.gpu->api) : CodegenVersion()},
      {"name", options.name},
      {"model_hash", options.model_hash},
      {"target", options.gpu ? options.gpu->name() : options.target.name},
      {"features", options.target.llvm_features},
      {"threads", options.threads},
      {"inputs", PortsToJson(plan.inputs())},
      {"outputs", PortsToJson(plan.outputs())},
      {"ranges", RangesToJson(plan)},
      {"points", PointsToJson(plan)},
      {"has_control_flow", plan.blocks_size() > 1},
      {"weight_bytes", weight_bytes},
      {"arena_bytes", ArenaBytes(plan, tasks)},
      {"calls", CallsToJson(plan)},
      {"subgraphs", SubgraphsToJson(plan, tasks, options.schedule_sources)}};
  if (!plan.states().empty()) info["states"] = StatesToJson(plan);
  AddLabels(options.labels, info);
  const v1::PrecisionMix& mix = options.mix;
  if (mix.lowest() != v1::PRECISION_FP32) info["precision"] = PrecisionName(mix.lowest());
  if (mix.has_max_error()) info.update({{"max_error", mix.max_error()}, {"error", mix.error()}});
  return info.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::optional<LibraryDescription> ReadLibraryInfo(std::string_view info) {
  try {
    const Json json = Json::parse(info);
    LibraryDescription description{.info = std::string(info),
                                   .subgraph_count = json.at("subgraphs").size()};
    for (const auto& [name, range] : json.at("ranges").items())
      description.ranges[name] = {range.at(0),
                                  range.at(1).is_null() ? kOpenSize : range.at(1).get<int64_t>()};
    json.value("points", Json::array()).get_to(description.points);
    std::vector<LibraryTensor> states;
    if (!PortsFromJson(json.value("states", Json::array()), states)) return std::nullopt;
    for (const LibraryTensor& input : states) {
      const Json& state = json.at("states").at(description.states.size());
      description.states.push_back({input, state.at("output"), state.at("position")});
    }
    if (PortsFromJson(json.at("inputs"), description.inputs) &&
        PortsFromJson(json.at("outputs"), description.outputs)) {
      return description;
    }
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace hone

#include "compiler/library/library_info.h"

#include <nlohmann/json.hpp>

#include "compiler/cpu/emit/compile_kernel.h"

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

Json SubgraphsToJson(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                     const std::vector<std::string>& sources) {
  Json list = Json::array();
  for (int i = 0; i < plan.tasks_size(); ++i) {
    const Workload workload = WorkloadOf(tasks[i].subgraph);
    Json entry = {{"label", Describe(tasks[i].subgraph)},
                  {"key", SubgraphKey(plan.tasks(i).subgraph())},
                  {"count", 0},
                  {"first_output", ""},
                  {"flops", workload.flops},
                  {"constant_bytes", workload.constant_bytes},
                  {"activation_bytes", workload.activation_bytes},
                  {"schedule", plan.tasks(i).schedule()}};
    if (i < sources.size()) entry["source"] = sources[i];
    list.push_back(std::move(entry));
  }
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      Json& entry = list[variant.task()];
      if (entry["count"] == 0) entry["first_output"] = call.name();
      entry["count"] = entry["count"].get<int64_t>() + 1;
    }
  }
  return list;
}

bool IsOfInput(const v1::Plan::Size& size) { return size.block() == 0 && !size.name().empty(); }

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
  const Json info = {{"hone_version", HONE_VERSION},
                     {"codegen_version", CodegenVersion()},
                     {"name", options.name},
                     {"model_hash", options.model_hash},
                     {"target", options.target.name},
                     {"features", options.target.llvm_features},
                     {"threads", options.threads},
                     {"inputs", PortsToJson(plan.inputs())},
                     {"outputs", PortsToJson(plan.outputs())},
                     {"ranges", RangesToJson(plan)},
                     {"points", PointsToJson(plan)},
                     {"has_control_flow", plan.blocks_size() > 1},
                     {"weight_bytes", weight_bytes},
                     {"arena_bytes", ArenaBytes(plan, tasks)},
                     {"subgraphs", SubgraphsToJson(plan, tasks, options.schedule_sources)}};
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

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/build_flags.h"
#include "cli/library_sizes.h"
#include "compiler/backends.h"
#include "compiler/choice_source.h"
#include "compiler/library/library.h"
#include "compiler/library/library_info.h"
#include "compiler/onnx/import.h"
#include "compiler/plan/make_plan.h"
#include "compiler/plan/names.h"
#include "tuner/choose.h"

namespace hone {
namespace {

struct InspectFlags {
  std::string file;
  ModelFlags model_flags;
  DeviceFlags device;
  std::string cache;
  bool brief = false;
  bool json = false;
};

Json PortsJson(const std::vector<LibraryTensor>& tensors) {
  Json ports = Json::array();
  for (const LibraryTensor& tensor : tensors) {
    ports.push_back({{"name", tensor.name},
                     {"dtype", DTypeName(tensor.type)},
                     {"shape", tensor.shape},
                     {"dim_names", tensor.dim_names}});
  }
  return ports;
}

Json PortsJson(const std::vector<OnnxSummary::Value>& values) {
  Json ports = Json::array();
  for (const OnnxSummary::Value& value : values) {
    Json shape = Json::array();
    for (const std::string& dim : value.dims) {
      int64_t size = 0;
      shape.push_back(absl::SimpleAtoi(dim, &size) ? Json(size) : Json(dim));
    }
    ports.push_back({{"name", value.name}, {"dtype", value.type}, {"shape", std::move(shape)}});
  }
  return ports;
}

Json MetadataJson(const onnx::Metadata& metadata) {
  return {{"producer_name", metadata.producer_name},
          {"domain", metadata.domain},
          {"version", metadata.version ? Json(*metadata.version) : Json()},
          {"description", metadata.description},
          {"graph_name", metadata.graph_name},
          {"graph_description", metadata.graph_description},
          {"custom", metadata.custom}};
}

absl::StatusOr<Json> InspectLibrary(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(const LibraryDescription description, DescribeLibrary(path));
  Json report = {{"kind", "library"},
                 {"inputs", PortsJson(description.inputs)},
                 {"outputs", PortsJson(description.outputs)}};
  report.update(Json::parse(description.info));
  return report;
}

absl::StatusOr<Json> SubgraphsJson(const v1::Plan& plan, const v1::Device& device, Cache& cache) {
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Choice> choices,
                        ChooseSchedules(plan, *backend, device, cache));
  std::vector<int> counts(plan.tasks_size());
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) ++counts[variant.task()];
  }
  const std::vector<TaskNames> names = NamesOfTasks(plan);
  Json rows = Json::array();
  for (int task = 0; task < plan.tasks_size(); ++task) {
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(plan.tasks(task).subgraph()));
    const Workload work = WorkloadOf(subgraph);
    rows.push_back({{"label", Describe(subgraph)},
                    {"key", SubgraphKey(plan.tasks(task).subgraph())},
                    {"operators", names[task].operators},
                    {"nodes", names[task].nodes},
                    {"modules", names[task].modules},
                    {"count", counts[task]},
                    {"flops", work.flops},
                    {"constant_bytes", work.constant_bytes},
                    {"activation_bytes", work.activation_bytes},
                    {"source", SourceName(choices[task].source())},
                    {"schedule", choices[task].schedule()}});
  }
  return rows;
}

absl::StatusOr<Json> InspectModel(const InspectFlags& flags) {
  const ModelFlags& model_flags = flags.model_flags;
  HONE_ASSIGN_OR_RETURN(const v1::Device device, flags.device.Describe());
  HONE_ASSIGN_OR_RETURN(const ImportOptions options, model_flags.Parse());
  HONE_ASSIGN_OR_RETURN(const OnnxSummary summary, SummarizeOnnx(flags.file, options));
  Json report = {{"kind", "model"},
                 {"producer", summary.producer},
                 {"opset", summary.opset},
                 {"inputs", PortsJson(summary.inputs)},
                 {"outputs", PortsJson(summary.outputs)},
                 {"operators", summary.operators},
                 {"unsupported", summary.unsupported},
                 {"suggested_cut", summary.suggested_cut},
                 {"suggested_state", summary.suggested_state},
                 {"side_files", summary.side_files},
                 {"overridable_inputs", PortsJson(summary.overridable_inputs)},
                 {"metadata", MetadataJson(summary.metadata)}};
  if (flags.brief) return report;
  const absl::StatusOr<LoadedModel> loaded = LoadModel(flags.file, model_flags);
  report["compiles"] = loaded.ok();
  if (!loaded.ok()) {
    // What stands in the way is an answer, unless it may be the flags.
    const bool has_flags = !options.dims.empty() || !options.shapes.empty() ||
                           !options.constants.empty() || !options.states.empty() ||
                           !options.samples.empty();
    if (has_flags && absl::IsInvalidArgument(loaded.status())) return loaded.status();
    report["obstacle"] = std::string(loaded.status().message());
    return report;
  }
  HONE_ASSIGN_OR_RETURN(Cache cache, OpenCache(flags.cache, false));
  report.update(Json::parse(WriteSizesInfo(loaded->model.plan)));
  report["device_class"] = device.device_class().name();
  HONE_ASSIGN_OR_RETURN(report["subgraphs"], SubgraphsJson(loaded->model.plan, device, cache));
  return report;
}

std::string Plain(const Json& value) {
  return Printable(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string Joined(const Json& list) {
  return absl::StrJoin(list, ", ",
                       [](std::string* text, const Json& item) { *text += Plain(item); });
}

void PrintFacts(const Json& report) {
  if (report["kind"] == "library") {
    PrintLine(absl::StrCat("Library ", Plain(report.at("name")), ", built by Hone ",
                           Plain(report.at("hone_version")), " (code generator ",
                           Plain(report.at("codegen_version")), ") for ",
                           Plain(report.at("target")),
                           gpu::NamesGpu(Plain(report.at("target")))
                               ? ""
                               : " with " + Counted(report.at("threads"), "thread")));
    PrintLine("Model hash: " + Plain(report.at("model_hash")));
    PrintLine(absl::StrCat("Weights: ", FormatBytes(report.at("weight_bytes")),
                           "; memory for each context: ", FormatBytes(report.at("arena_bytes"))));
    return;
  }
  PrintLine(absl::StrCat("ONNX model, opset ", Plain(report["opset"]),
                         Plain(report["producer"]).empty() ? "" : ", from ",
                         Plain(report["producer"])));
  Json operators = Json::array();
  for (const auto& item : report["operators"].items()) {
    operators.push_back(item.key() + " " + item.value().dump());
  }
  PrintLine("Operators: " + Joined(operators));
  if (!report["unsupported"].empty()) PrintLine("Unsupported: " + Joined(report["unsupported"]));
}

void PrintSizes(const Json& report) {
  Json ranges = Json::array();
  for (const auto& [name, ends] : report.at("ranges").items()) {
    ranges.push_back(absl::StrCat(name, "=", ends.at(0).dump(), "..",
                                  ends.at(1).is_null() ? "" : ends.at(1).dump()));
  }
  if (ranges.empty()) return;
  PrintLine("Ranges: " + Joined(ranges));
  PrintLine("Points to tune for, the main one first:");
  for (const Json& point : report.at("points")) PrintLine("  " + ToText(point.get<SizeValues>()));
}

// A size that depends on those with ranges shows its name, or "?".
std::string ShapeText(const Json& port) {
  Json shape = port["shape"];
  for (size_t axis = 0; axis < shape.size() && port.contains("dim_names"); ++axis) {
    const Json& name = port["dim_names"].at(axis);
    if (shape[axis] == -1) shape[axis] = name.get<std::string>().empty() ? Json("?") : name;
  }
  return "[" + Joined(shape) + "]";
}

void PrintReport(const Json& report, bool brief) {
  PrintFacts(report);
  if (report.contains("ranges")) PrintSizes(report);
  PrintLine("");
  Table ports({"", "name", "type", "shape"});
  for (const std::string side : {"input", "output"}) {
    for (const Json& port : report[side + "s"]) {
      ports.AddRow({side, port["name"], port["dtype"], ShapeText(port)});
    }
  }
  for (const Json& state : report.value("states", Json::array())) {
    ports.AddRow({"state", state["name"], state["dtype"], ShapeText(state)});
  }
  ports.Print();
  std::string flags;
  for (const Json& flag : report.value("suggested_state", Json::array())) {
    absl::StrAppend(&flags, " --state '", absl::StrReplaceAll(Plain(flag), {{"'", R"('\'')"}}),
                    "'");
  }
  if (!flags.empty())
    PrintLine("\nSome of these look like state, which a context can keep:" + flags);
  if (brief) return;
  PrintLine("");
  if (report.contains("obstacle")) {
    PrintLine("It does not compile as it stands:");
    for (const auto line : absl::StrSplit(report["obstacle"].get_ref<const std::string&>(), '\n')) {
      PrintLine("  " + Printable(std::string(line)));
    }
    return;
  }
  Table table({">#", "~operators", "~node", "~extents", ">calls", ">?MFLOP", ">?weights", "?source",
               "~?schedule"});
  int index = 0;
  for (const Json& row : report.at("subgraphs")) {
    table.AddRow(
        {absl::StrCat(index++), OperatorsOf(row), FirstNodeOf(row), ExtentsIn(row.at("label")),
         row.at("count").dump(), absl::StrFormat("%.1f", row.at("flops").get<double>() / 1e6),
         FormatBytes(row.at("constant_bytes")), row.value("source", ""), row.at("schedule")});
  }
  table.Print();
}

absl::Status Inspect(const InspectFlags& flags) {
  const bool is_library = FileStartsWith(flags.file, "\177ELF") || flags.file.ends_with(".so");
  HONE_ASSIGN_OR_RETURN(const Json report,
                        is_library ? InspectLibrary(flags.file) : InspectModel(flags));
  flags.json ? PrintJson(report) : PrintReport(report, flags.brief);
  return absl::OkStatus();
}

}  // namespace

Command InspectCommand() {
  const auto flags = std::make_shared<InspectFlags>();
  Command command{
      .name = "inspect",
      .summary = "Show the inputs, outputs and subgraphs of a model or a library",
      .examples = {"hone inspect model.onnx",
                   "hone inspect encoder.onnx --dim batch=1 --dim length=128",
                   "hone inspect model.so --json"},
      .arguments = {Positional("FILE", "An ONNX file, or a library that Hone built", flags->file)},
      .run = [flags] { return Inspect(*flags); }};
  flags->model_flags.AddTo(command);
  flags->device.AddTo(command);
  command.arguments.insert(
      command.arguments.end(),
      {Switch("--brief", "Only what the file declares, without its subgraphs", flags->brief),
       CacheFlag(flags->cache), JsonFlag(flags->json)});
  return command;
}

}  // namespace hone

#include "compiler/onnx/shapes/bind_inputs.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ml/labels.h"
#include "compiler/onnx/survey.h"

namespace hone::onnx {
namespace {

using Dimension = ValueInfoProto::Dimension;
using Inputs = std::vector<const ValueInfoProto*>;
using Ranges = std::vector<Range>;
using NamedRanges = std::map<std::string, Range>;

// Some converters write these for every unknown size, so they do not tie sizes together.
bool HasName(const Dimension& dim) {
  return dim.value < 0 && !dim.name.empty() && dim.name != "?" && dim.name != "None" &&
         dim.name != "-1";
}

const std::vector<Dimension>& DimsOf(const ValueInfoProto& value) {
  static const std::vector<Dimension> kNone;
  return value.shape ? *value.shape : kNone;
}

std::string Text(Range range) {
  if (range.min == range.max) return Join({range.min});
  return IsOpen(range) ? Join({range.min, ".."}) : Join({range.min, "..", range.max});
}

std::string Listed(const std::set<std::string>& names) {
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) quoted.push_back(Join({Quoted{name}}));
  return names.empty() ? "none" : absl::StrJoin(quoted, ", ");
}

std::string AxisName(const ValueInfoProto& input, size_t axis) {
  return Join({input.name, ":", axis});
}

void CheckNames(const Inputs& inputs, const ImportOptions& options) {
  std::set<std::string> input_names;
  std::set<std::string> dim_names;
  std::set<std::string> axis_names;
  for (const ValueInfoProto* input : inputs) {
    input_names.insert(input->name);
    const std::vector<Dimension>& dims = DimsOf(*input);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].value >= 0) continue;
      dim_names.insert(HasName(dims[axis]) ? dims[axis].name : AxisName(*input, axis));
      axis_names.insert(AxisName(*input, axis));
    }
  }
  for (const auto& [name, range] : options.dims) {
    if (dim_names.contains(name) || axis_names.contains(name)) continue;
    Refuse("--dim: no input has a size named ", Quoted{name},
           "\nthe sizes are: ", Listed(dim_names));
  }
  const auto check_input = [&](const std::string& flag, const std::string& name) {
    Require(input_names.contains(name), flag, ": there is no input named ", Quoted{name},
            "\nthe inputs are: ", Listed(input_names));
  };
  for (const auto& [name, ranges] : options.shapes) check_input("--shape", name);
  for (const auto& [name, tensor] : options.constants) check_input("--constant", name);
  for (const auto& [label, shapes] : options.samples) {
    for (const auto& [name, shape] : shapes) check_input(Printable(label), name);
  }
}

void CheckGivenShape(const ValueInfoProto& input, const Ranges& shape, const NamedRanges& named) {
  const std::string flag = "--shape " + Printable(input.name);
  const std::vector<Dimension>& dims = DimsOf(input);
  bool fits = !input.shape || dims.size() == shape.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const Dimension& dim = dims[axis];
    fits = dim.value < 0 || (dim.value == shape[axis].min && dim.value == shape[axis].max);
    if (!HasName(dim) || IsOpen(shape[axis]) || !named.contains(dim.name)) continue;
    const std::string bound = Text(named.at(dim.name));
    Require(bound == Text(shape[axis]), flag, ": the size ", Quoted{dim.name}, " is given as both ",
            bound, " and ", Text(shape[axis]));
  }
  const auto add_text = [](std::string* text, Range range) { *text += Text(range); };
  Require(fits, flag, ": [", absl::StrJoin(shape, ",", add_text),
          "] does not fit the input's shape [", Printable(absl::StrJoin(DeclaredSizes(input), ",")),
          "]");
}

// Those of --dim. A --shape also bounds its names in other inputs, unless two axes differ on one.
NamedRanges BoundsByName(const Inputs& inputs, const ImportOptions& options) {
  NamedRanges named = options.dims;
  std::set<std::string> ambiguous;
  for (const ValueInfoProto* input : inputs) {
    if (!options.shapes.contains(input->name)) continue;
    const Ranges& shape = options.shapes.at(input->name);
    CheckGivenShape(*input, shape, options.dims);
    for (size_t axis = 0; const Dimension& dim : DimsOf(*input)) {
      const Range range = shape[axis++];
      if (!HasName(dim) || IsOpen(range)) continue;
      if (Text(named.emplace(dim.name, range).first->second) != Text(range)) {
        ambiguous.insert(dim.name);
      }
    }
  }
  for (const std::string& name : ambiguous) named.erase(name);
  return named;
}

// Makes a run-time size of each range. Axes that share a name share one with bounds, which the user
// gave to that name. An open one belongs to one axis, since exporters put one name on unequal axes;
// the graph then shows which are equal.
class Extents {
 public:
  Extents(const ImportOptions& options, const NamedRanges& named, InputSizes& sizes)
      : options_(options), named_(named), sizes_(sizes) {}

  Shape Of(const ValueInfoProto& input) {
    const auto given = options_.shapes.find(input.name);
    const std::vector<Dimension>& dims = DimsOf(input);
    Shape shape;
    for (size_t axis = 0; axis < RankOf(input); ++axis) {
      const Dimension dim = axis < dims.size() ? dims[axis] : Dimension();
      InputSizes::Entry entry{HasName(dim) ? dim.name : "", AxisName(input, axis), {1, kOpenSize}};
      if (dim.value >= 0) entry.range = {dim.value, dim.value};
      bool is_shared = HasName(dim) && named_.contains(dim.name);
      if (is_shared) entry.range = named_.at(dim.name);
      if (given != options_.shapes.end()) entry.range = given->second[axis];
      if (dim.value < 0 && named_.contains(entry.axis_name) && entry.axis_name != entry.file_name) {
        entry.range = named_.at(entry.axis_name);
        is_shared = false;
      }
      shape.push_back(Extent(std::move(entry), is_shared));
    }
    return shape;
  }

  void RefuseUnusedTypical() const {
    for (const auto& [name, values] : options_.typical) {
      Require(names_.contains(name) || axis_names_.contains(name), "--typical: no size named ",
              Quoted{name}, " has a range\nthose with ranges are: ", Listed(names_));
    }
  }

 private:
  size_t RankOf(const ValueInfoProto& input) const {
    if (options_.shapes.contains(input.name)) return options_.shapes.at(input.name).size();
    if (input.shape) return input.shape->size();
    for (const auto& [label, shapes] : options_.samples) {
      if (shapes.contains(input.name)) return shapes.at(input.name).size();
    }
    Refusal refusal(absl::StatusCode::kInvalidArgument,
                    "the file does not say how many axes it has");
    refusal.input_to_shape = input.name;
    throw refusal;
  }

  Index Extent(InputSizes::Entry entry, bool is_shared) {
    Range& range = entry.range;
    if (range.min == range.max) return range.min;
    is_shared = is_shared && !IsOpen(range);
    if (is_shared && shared_.contains(entry.file_name)) return shared_.at(entry.file_name);
    const std::string name = entry.file_name.empty() ? entry.axis_name : entry.file_name;
    Require(IsText(name), "the name of the size ", Quoted{name}, " is not UTF-8 text");
    CheckedBytes(DType::kUint8, {range.max});
    entry.may_become_empty = IsOpen(range) && range.min <= 1;
    names_.insert(name);
    axis_names_.insert(entry.axis_name);
    for (const std::string& known : {name, entry.axis_name}) {
      if (options_.typical.contains(known)) entry.typical = options_.typical.at(known);
    }
    for (const int64_t value : entry.typical) {
      Require(value >= (entry.may_become_empty ? 0 : range.min) && value <= range.max,
              "--typical: ", value, " is outside the range of ", Quoted{name}, ", ", Text(range));
    }
    const Index size = sizes_.Add(std::move(entry));
    return is_shared ? shared_[name] = size : size;
  }

  const ImportOptions& options_;
  const NamedRanges& named_;
  InputSizes& sizes_;
  std::map<std::string, Index> shared_;
  std::set<std::string> names_;
  std::set<std::string> axis_names_;
};

bool Fits(const ValueInfoProto& input, const std::vector<int64_t>& shape) {
  const auto fits = [](const Dimension& dim, int64_t size) {
    return dim.value < 0 || dim.value == size;
  };
  return !input.shape || std::ranges::equal(*input.shape, shape, fits);
}

// In the input's own type and shape.
TensorData ConstantFor(const ValueInfoProto& input, DType type, const TensorData& given) {
  if (!given.shape.empty()) {
    Require(given.type == type, "--constant gives ", given.type, ", but it is ", type);
    Require(Fits(input, given.shape), "--constant gives the shape ", given.shape, ", but it has [",
            Printable(absl::StrJoin(DeclaredSizes(input), ",")), "]");
    return given;
  }
  const Scalar number = Scalar::Read(given.type, given.data.data(), 0);
  const Scalar value = number.CastTo(type);
  Require(IsFloat(type) || value.CastTo(given.type).bits() == number.bits(),
          "--constant gives a number that its type, ", type, ", cannot hold");
  TensorData filled{type};
  for (const Dimension& dim : DimsOf(input)) filled.shape.push_back(dim.value < 0 ? 1 : dim.value);
  const int64_t bytes = CheckedBytes(type, filled.shape);
  Require(bytes <= kMaxShapeWork, "--constant: its shape ", filled.shape,
          " is too large to fill with a number\ngive an .npy file");
  filled.data = Bytes::Allocate(bytes);
  for (int64_t i = 0; i < filled.data.size() / ByteSize(type); ++i)
    value.Write(filled.data.mutable_data(), i);
  return filled;
}

BoundInput Bind(const ValueInfoProto& input, const ImportOptions& options, Extents& extents) {
  try {
    Require(IsText(input.name), "its name is not UTF-8 text");
    Require(!input.kind.empty(), "it has no type");
    if (input.kind != "tensor") {
      Unsupported("it is of the kind ", input.kind, ", not a tensor",
                  input.kind == "map" ? kEncodeFirst : "");
    }
    if (input.elem_type == kStringType) {
      Unsupported("the type string is not supported", kEncodeFirst);
    }
    const DType type = options.constants.contains(input.name) ? SupportedType(input.elem_type)
                                                              : StoredType(input.elem_type);
    if (options.constants.contains(input.name)) {
      return {&input, type, {}, ConstantFor(input, type, options.constants.at(input.name))};
    }
    const Shape shape = extents.Of(input);
    CheckRank(shape.size());
    CheckShape(type, shape);
    return {&input, type, shape};
  } catch (Refusal& refusal) {
    refusal.message = Join({"input ", Quoted{input.name}, ": ", refusal.message});
    throw;
  }
}

}  // namespace

std::vector<BoundInput> BindInputs(const GraphProto& graph, const ImportOptions& options,
                                   InputSizes& sizes) {
  Inputs inputs = TrueInputs(graph);
  // An input that is given a shape takes the place of its initializer.
  for (const ValueInfoProto& input : graph.inputs) {
    if (options.shapes.contains(input.name)) inputs.push_back(&input);
  }
  std::ranges::sort(inputs);
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  CheckNames(inputs, options);
  const NamedRanges named = BoundsByName(inputs, options);
  std::vector<BoundInput> bound;
  Extents extents(options, named, sizes);
  for (const ValueInfoProto* input : inputs) bound.push_back(Bind(*input, options, extents));
  extents.RefuseUnusedTypical();
  return bound;
}

std::vector<std::vector<int64_t>> SizesOfSamples(const Graph& graph, const ImportOptions& options) {
  std::vector<std::vector<int64_t>> samples;
  for (const auto& [label, sample] : options.samples) {
    std::vector<int64_t>& values = samples.emplace_back(graph.sizes.size(), -1);
    std::vector<Port> inputs = graph.inputs;
    for (Port& input : inputs) input.shape = graph[input.tensor].shape;
    for (const State& state : graph.states) {
      if (sample.contains(state.input.name)) inputs.push_back(state.input);
    }
    for (const Port& input : inputs) {
      const std::string subject = Printable(label) + " ";
      Require(sample.contains(input.name), subject, "lacks the input ", Quoted{input.name});
      const auto fits = [&](const Index& extent, int64_t given) {
        const Atom* size = ExactSize(extent);
        if (size != nullptr && values[size->id] < 0) values[size->id] = given;
        return given >= extent.range().min && given <= extent.range().max &&
               extent.AtSizes(values) == given;
      };
      Require(std::ranges::equal(input.shape, sample.at(input.name), fits), subject,
              "gives the input ", Quoted{input.name}, " the shape ", sample.at(input.name),
              ", which does not fit the model or the other inputs");
    }
  }
  return samples;
}

std::vector<std::string> DimNames(const ValueInfoProto& value, const Shape& shape,
                                  const Sizes& sizes) {
  const std::vector<Dimension>& dims = DimsOf(value);
  std::vector<std::string> names;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    names.push_back(sizes.NameOf(shape[axis]));
    if (!names.back().empty() || dims.size() != shape.size()) continue;
    if (HasName(dims[axis]) && IsText(dims[axis].name)) names.back() = dims[axis].name;
  }
  return names;
}

std::vector<std::string> DeclaredSizes(const ValueInfoProto& value) {
  std::vector<std::string> sizes;
  for (const Dimension& dim : DimsOf(value)) {
    if (dim.value >= 0) {
      sizes.push_back(std::to_string(dim.value));
    } else {
      sizes.push_back(HasName(dim) ? Printable(dim.name) : "?");
    }
  }
  return sizes;
}

}  // namespace hone::onnx

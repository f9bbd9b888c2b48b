#include "compiler/onnx/shapes/bind_inputs.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/file/tensor_data.h"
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
  return range.min == range.max ? Join({range.min}) : Join({range.min, "..", range.max});
}

std::string Listed(const std::set<std::string>& names) {
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) quoted.push_back(Join({Quoted{name}}));
  return names.empty() ? "none" : absl::StrJoin(quoted, ", ");
}

void CheckNames(const Inputs& inputs, const ImportOptions& options) {
  std::set<std::string> input_names;
  std::set<std::string> dim_names;
  for (const ValueInfoProto* input : inputs) {
    input_names.insert(input->name);
    for (const Dimension& dim : DimsOf(*input)) {
      if (HasName(dim)) dim_names.insert(dim.name);
    }
  }
  for (const auto& [name, range] : options.dims) {
    if (dim_names.contains(name)) continue;
    Refuse("--dim: no input has a size named ", Quoted{name},
           "\nthe named sizes are: ", Listed(dim_names));
  }
  for (const auto& [name, ranges] : options.shapes) {
    if (input_names.contains(name)) continue;
    Refuse("--shape: there is no input named ", Quoted{name},
           "\nthe inputs are: ", Listed(input_names));
  }
}

// Also binds the names of the sizes, for the inputs that share them.
void CheckGivenShape(const ValueInfoProto& input, const Ranges& shape, NamedRanges& named) {
  const std::string flag = "--shape " + Printable(input.name);
  const std::vector<Dimension>& dims = DimsOf(input);
  bool fits = !input.shape || dims.size() == shape.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const Dimension& dim = dims[axis];
    fits = dim.value < 0 || (dim.value == shape[axis].min && dim.value == shape[axis].max);
    if (!HasName(dim)) continue;
    const std::string bound = Text(named.emplace(dim.name, shape[axis]).first->second);
    Require(bound == Text(shape[axis]), flag, ": the size ", Quoted{dim.name}, " is given as both ",
            bound, " and ", Text(shape[axis]));
  }
  const auto add_text = [](std::string* text, Range range) { *text += Text(range); };
  Require(fits, flag, ": [", absl::StrJoin(shape, ",", add_text),
          "] does not fit the input's shape [", Printable(absl::StrJoin(DeclaredSizes(input), ",")),
          "]");
}

// Makes a run-time size of each range, and one only for all the axes that share a name.
class Extents {
 public:
  Extents(const ImportOptions& options, const NamedRanges& named, Sizes& sizes)
      : options_(options), named_(named), sizes_(sizes) {}

  Shape Of(const ValueInfoProto& input, const Ranges& ranges) {
    const std::vector<Dimension>& dims = DimsOf(input);
    Shape shape;
    for (size_t axis = 0; axis < ranges.size(); ++axis) {
      const bool is_named = axis < dims.size() && HasName(dims[axis]);
      std::string name = is_named ? dims[axis].name : Join({input.name, ":", axis});
      while (!is_named && named_.contains(name)) name += "'";
      shape.push_back(Extent(name, ranges[axis], is_named));
    }
    return shape;
  }

  void RefuseUnusedTypical() const {
    std::set<std::string> names;
    for (const auto& [name, extent] : extents_) names.insert(name);
    for (const auto& [name, values] : options_.typical) {
      Require(names.contains(name), "--typical: no size named ", Quoted{name},
              " has a range\nthose with ranges are: ", Listed(names));
    }
  }

 private:
  Index Extent(const std::string& name, Range range, bool is_named) {
    if (range.min == range.max) return range.min;
    if (extents_.contains(name)) return extents_.at(name);
    Require(IsText(name), "the name of the size ", Quoted{name}, " is not UTF-8 text");
    CheckedBytes(DType::kUint8, {range.max});
    NamedSize size{name, range};
    if (options_.typical.contains(name)) size.typical = options_.typical.at(name);
    for (const int64_t value : size.typical) {
      Require(value >= range.min && value <= range.max, "--typical: ", value,
              " is outside the range of ", Quoted{name}, ", ", Text(range));
    }
    return extents_[name] = sizes_.Add(std::move(size), is_named);
  }

  const ImportOptions& options_;
  const NamedRanges& named_;
  Sizes& sizes_;
  std::map<std::string, Index> extents_;
};

int64_t ExampleSize(const Dimension& dim, size_t axis, size_t rank) {
  if (axis == 0 || absl::StrContains(dim.name, "batch")) return 1;
  if (rank == 4 && axis == 1) return 3;
  return rank == 4 ? 224 : 128;
}

// Collects the inputs that lack sizes, so that one message has all the flags to add.
class Unbound {
 public:
  void Add(const ValueInfoProto& input, const Ranges& shape) {
    const std::vector<Dimension>& dims = DimsOf(input);
    std::vector<std::string> missing;
    std::vector<std::string> example(shape.size());
    std::ranges::transform(shape, example.begin(), Text);
    bool needs_shape = !input.shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (shape[axis].min >= 0) continue;
      const Dimension& dim = dims[axis];
      example[axis] = Join({ExampleSize(dim, axis, dims.size())});
      missing.push_back(HasName(dim) ? Printable(dim.name) : Join({"axis ", axis}));
      needs_shape = needs_shape || !HasName(dim);
      if (!HasName(dim)) continue;
      const auto [entry, is_new] = examples_.emplace(dim.name, example[axis]);
      example[axis] = entry->second;
      if (is_new) flags_ += " --dim " + ShellWord(Join({dim.name, "=", example[axis]}));
    }
    if (needs_shape) {
      const std::string sizes = input.shape ? absl::StrJoin(example, "x") : "1x3x224x224";
      flags_ += " --shape " + ShellWord(input.name + "=" + sizes);
    }
    lines_ += Join({"input ", Quoted{input.name},
                    input.shape ? " has unbound sizes [" + absl::StrJoin(missing, ", ") + "]\n"
                                : " has no declared shape\n"});
  }

  void RefuseIfAny() const { Require(lines_.empty(), lines_, "bind them, for example:", flags_); }

 private:
  std::string lines_;
  std::string flags_;
  std::map<std::string, std::string> examples_;
};

BoundInput Bind(const ValueInfoProto& input, const Shape& shape) {
  try {
    Require(IsText(input.name), "its name is not UTF-8 text");
    Require(!input.kind.empty(), "it has no type");
    if (input.kind != "tensor") Unsupported("it is of the kind ", input.kind, ", not a tensor");
    const DType type = SupportedType(input.elem_type);
    if (std::ranges::any_of(shape, [](const Index& size) { return size.range().min < 0; })) {
      return {&input, type};
    }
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
                                   Sizes& sizes) {
  const Inputs inputs = TrueInputs(graph);
  CheckNames(inputs, options);
  NamedRanges named = options.dims;
  for (const ValueInfoProto* input : inputs) {
    const auto given = options.shapes.find(input->name);
    if (given != options.shapes.end()) CheckGivenShape(*input, given->second, named);
  }

  std::vector<BoundInput> bound;
  Extents extents(options, named, sizes);
  Unbound unbound;
  for (const ValueInfoProto* input : inputs) {
    Ranges shape;
    bool is_complete = input->shape.has_value();
    for (const Dimension& dim : DimsOf(*input)) {
      const bool is_bound = HasName(dim) && named.contains(dim.name);
      shape.push_back(is_bound ? named.at(dim.name) : Range{dim.value, dim.value});
      is_complete = is_complete && shape.back().min >= 0;
    }
    const bool is_given = options.shapes.contains(input->name);
    if (is_given) shape = options.shapes.at(input->name);
    bound.push_back(Bind(*input, extents.Of(*input, shape)));
    if (!is_complete && !is_given) unbound.Add(*input, shape);
  }
  unbound.RefuseIfAny();
  extents.RefuseUnusedTypical();
  return bound;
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

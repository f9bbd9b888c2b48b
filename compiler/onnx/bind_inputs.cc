#include "compiler/onnx/bind_inputs.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/tensor_data.h"

namespace hone::onnx {
namespace {

using Dimension = ValueInfoProto::Dimension;
using Inputs = std::vector<const ValueInfoProto*>;
using Sizes = std::map<std::string, int64_t>;

// Some converters write these for every unknown size, so they do not tie sizes together.
bool HasName(const Dimension& dim) {
  return dim.value < 0 && !dim.name.empty() && dim.name != "?" && dim.name != "None" &&
         dim.name != "-1";
}

const std::vector<Dimension>& DimsOf(const ValueInfoProto& value) {
  static const std::vector<Dimension> kNone;
  return value.shape ? *value.shape : kNone;
}

int64_t OneSize(Range range, const std::string& flag) {
  if (range.min != range.max) {
    Unsupported(flag, ": a range of sizes is not supported\ngive one size, such as ", range.max);
  }
  Require(range.min >= 0, flag, ": a size cannot be negative");
  return range.min;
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
std::vector<int64_t> GivenShape(const ValueInfoProto& input, const std::vector<Range>& ranges,
                                Sizes& named) {
  const std::string flag = "--shape " + Printable(input.name);
  std::vector<int64_t> shape;
  shape.reserve(ranges.size());
  for (const Range range : ranges) shape.push_back(OneSize(range, flag));
  const std::vector<Dimension>& dims = DimsOf(input);
  bool fits = !input.shape || dims.size() == shape.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const Dimension& dim = dims[axis];
    fits = dim.value < 0 || dim.value == shape[axis];
    if (!HasName(dim)) continue;
    const int64_t bound = named.emplace(dim.name, shape[axis]).first->second;
    Require(bound == shape[axis], flag, ": the size ", Quoted{dim.name}, " is given as both ",
            bound, " and ", shape[axis]);
  }
  Require(fits, flag, ": ", shape, " does not fit the input's shape [",
          Printable(absl::StrJoin(DeclaredSizes(input), ",")), "]");
  return shape;
}

int64_t ExampleSize(const Dimension& dim, size_t axis, size_t rank) {
  if (axis == 0 || absl::StrContains(dim.name, "batch")) return 1;
  if (rank == 4 && axis == 1) return 3;
  return rank == 4 ? 224 : 128;
}

// Collects the inputs that lack sizes, so that one message has all the flags to add.
class Unbound {
 public:
  void Add(const ValueInfoProto& input, const std::vector<int64_t>& shape) {
    const std::vector<Dimension>& dims = DimsOf(input);
    std::vector<std::string> missing;
    std::vector<int64_t> example = shape;
    bool needs_shape = !input.shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      const Dimension& dim = dims[axis];
      example[axis] = ExampleSize(dim, axis, dims.size());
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
  Sizes examples_;
};

BoundInput Bind(const ValueInfoProto& input, const std::vector<int64_t>& shape) {
  try {
    Require(IsText(input.name), "its name is not UTF-8 text");
    Require(!input.kind.empty(), "it has no type");
    if (input.kind != "tensor") Unsupported("it is of the kind ", input.kind, ", not a tensor");
    const DType type = SupportedType(input.elem_type);
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return {&input, type};
    CheckedBytes(type, shape);
    return {&input, type, ToShape(shape)};
  } catch (Refusal& refusal) {
    refusal.message = Join({"input ", Quoted{input.name}, ": ", refusal.message});
    throw;
  }
}

}  // namespace

std::vector<BoundInput> BindInputs(const GraphProto& graph, const ImportOptions& options) {
  const Inputs inputs = TrueInputs(graph);
  CheckNames(inputs, options);
  Sizes named;
  for (const auto& [name, range] : options.dims) {
    named[name] = OneSize(range, "--dim " + Printable(name));
  }
  std::map<const ValueInfoProto*, std::vector<int64_t>> given;
  for (const ValueInfoProto* input : inputs) {
    const auto ranges = options.shapes.find(input->name);
    if (ranges != options.shapes.end()) given[input] = GivenShape(*input, ranges->second, named);
  }

  std::vector<BoundInput> bound;
  Unbound unbound;
  for (const ValueInfoProto* input : inputs) {
    std::vector<int64_t> shape;
    bool is_complete = input->shape.has_value();
    for (const Dimension& dim : DimsOf(*input)) {
      shape.push_back(HasName(dim) && named.contains(dim.name) ? named.at(dim.name) : dim.value);
      is_complete = is_complete && shape.back() >= 0;
    }
    bound.push_back(Bind(*input, given.contains(input) ? given.at(input) : shape));
    if (!is_complete && !given.contains(input)) unbound.Add(*input, shape);
  }
  unbound.RefuseIfAny();
  return bound;
}

std::vector<std::string> DimNames(const ValueInfoProto& value, size_t rank) {
  const std::vector<Dimension>& dims = DimsOf(value);
  std::vector<std::string> names(rank);
  for (size_t axis = 0; axis < rank && dims.size() == rank; ++axis) {
    if (HasName(dims[axis]) && IsText(dims[axis].name)) names[axis] = dims[axis].name;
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

// The operators that look a value up among categories.

#include <bit>
#include <map>

#include "compiler/onnx/ml/labels.h"
#include "compiler/onnx/ml/operators.h"

namespace hone::onnx {
namespace {

// Up to so many keys, a comparison with each is quicker than the gathers of a binary search.
constexpr size_t kFewKeys = 16;

// By key, its position in the node's list.
using Categories = std::map<int64_t, int64_t>;

// Gives an int64 key's position, or `absent`.
std::function<Expr(const Expr&)> Lookup(Builder& builder, const Categories& categories,
                                        int64_t absent) {
  const auto integer = [](int64_t n) { return Constant(Scalar::FromInteger(DType::kInt64, n)); };
  if (categories.size() <= kFewKeys) {
    return [=](const Expr& key) {
      Expr found = integer(absent);
      for (const auto& [known, position] : categories) {
        found = Select(Equal(key, integer(known)), integer(position), found);
      }
      return found;
    };
  }
  std::vector<int64_t> sorted;
  std::vector<int64_t> places;
  for (const auto& [known, position] : categories) {
    sorted.push_back(known);
    places.push_back(position);
  }
  const Array keys = builder.Integers({std::ssize(sorted)}, sorted);
  const Array positions = builder.Integers(keys.shape, places);
  const auto first_step = static_cast<int64_t>(std::bit_floor(sorted.size() - 1));
  return [=](const Expr& key) {
    // A gather clamps, so a step past the end meets the last key.
    const auto at = [](const Array& table, const Expr& k) { return table.Gathered({0}, {0}, {k}); };
    Expr low = integer(0);
    for (int64_t step = first_step; step > 0; step /= 2) {
      const Expr next = low + integer(step);
      low = Select(LessEqual(at(keys, next), key), next, low);
    }
    return Select(Equal(at(keys, low), key), at(positions, low), integer(absent));
  };
}

Array OneHotEncoder(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  const std::vector<int64_t> listed = node.Ints("cats_int64s");
  Require(!listed.empty(), "its input is ", x.type, ", so it needs the attribute cats_int64s");
  const int64_t count = std::ssize(listed);
  Categories categories;
  for (int64_t k = 0; k < count; ++k) categories[listed[k]] = k;
  const auto find = Lookup(node.builder(), categories, count);
  const Array positions = Each(x, [&](const Expr& value) {
    Expr position = find(Cast(value, DType::kInt64));
    // Or else the cast would put NaN in the category 0.
    if (IsFloat(x.type)) position = Select(IsNan(value), IndexValue(count), position);
    return node.Flag("zeros", true) ? position : CheckIndex(position, count);
  });
  return node.builder().Map(Inserted(x.shape, x.rank(), count), [&](const Indices& i) {
    return Cast(Equal(positions(Part(i, 0, x.rank())), IndexValue(i.back())), DType::kFloat32);
  });
}

// The elements of the one attribute NAME_int64s, NAME_floats or NAME_tensor. Empty if there is
// none.
std::vector<Scalar> NumbersOf(const Node& node, const std::string& name) {
  if (node.Has(name + "_tensor")) {
    const Array tensor = node.TensorAttribute(name + "_tensor");
    Require(!IsCode(tensor.type) && !IsHalf(tensor.type), "the attribute ", name,
            "_tensor cannot be ", tensor.type);
    return node.builder().Elements(tensor);
  }
  std::vector<Scalar> numbers;
  for (const int64_t number : node.Ints(name + "_int64s")) {
    numbers.push_back(Scalar::FromInteger(DType::kInt64, number));
  }
  if (!numbers.empty()) return numbers;
  for (const double number : node.Floats(name + "_floats")) {
    numbers.push_back(Scalar::FromDouble(DType::kFloat32, number));
  }
  return numbers;
}

// Where each element is among the keys, or else their count. NaN finds NaN.
Array PositionsAmong(const Array& x, const std::vector<Scalar>& keys, size_t value_count) {
  Require(!keys.empty() && keys[0].type() == x.type, "it has no keys of its input's type, ",
          x.type);
  Require(keys.size() == value_count, "it has ", keys.size(), " keys, but ", value_count,
          " values");
  x.builder->Spend(std::ssize(keys));
  Categories categories;
  for (int64_t k = 0; const Scalar& key : keys) {
    categories.emplace(SortKey(Constant(key))->constant.AsInteger(), k++);
  }
  const auto find = Lookup(*x.builder, categories, std::ssize(keys));
  return Each(x, [&](const Expr& value) { return find(SortKey(value)); });
}

Scalar DefaultOf(const Node& node, DType type) {
  if (node.Has("default_tensor")) {
    const std::vector<Scalar> given = NumbersOf(node, "default");
    Require(given.size() == 1 && given[0].type() == type,
            "the attribute default_tensor must be one ", type);
    return given[0];
  }
  return IsFloat(type) ? Scalar::FromDouble(type, node.Float("default_float", -0.0))
                       : Scalar::FromInteger(type, node.Int("default_int64", -1));
}

Value LabelEncoder(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  std::vector<Scalar> keys = NumbersOf(node, "keys");
  ClassLabels::Strings names = node.Strings("values_strings");
  if (node.Has("classes_strings")) {  // In the first version, the keys are the positions.
    names = node.Strings("classes_strings");
    for (int64_t k = 0; k < names.size(); ++k) {
      keys.push_back(Scalar::FromInteger(DType::kInt64, k));
    }
  }
  if (!names.empty()) {
    const Array positions = PositionsAmong(x, keys, names.size());
    names.push_back(node.Has("default_string") ? node.String("default_string") : "_Unused");
    return Labelled(positions, {std::move(names)});
  }
  std::vector<Scalar> values = NumbersOf(node, "values");
  const Array positions = PositionsAmong(x, keys, values.size());
  values.push_back(DefaultOf(node, values[0].type()));
  const Array table = node.builder().Table(values[0].type(), {std::ssize(values)},
                                           [&](int64_t k) { return values[k]; });
  return Each(positions, [&](const Expr& k) { return table.Gathered({0}, {0}, {k}); });
}

}  // namespace

Operators EncoderOperators() {
  return {
      {"LabelEncoder", 1,
       "classes_strings default_float default_int64 default_string default_tensor keys_floats "
       "keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings "
       "values_tensor",
       LabelEncoder},
      {"OneHotEncoder", 1, "cats_int64s cats_strings zeros", OneHotEncoder},
  };
}

}  // namespace hone::onnx

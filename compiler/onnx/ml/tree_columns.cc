#include "compiler/onnx/ml/tree_columns.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "compiler/ir/forest.h"
#include "compiler/onnx/arrays.h"

namespace hone::onnx {
namespace {

// A column of categories has a bit for each of so many, and then one for NaN.
constexpr int64_t kCategories = 30;

}  // namespace

TreeColumns::TreeColumns(const NormalTrees& normal) : normal_(normal) {
  for (const NormalTrees::Tree& tree : normal.trees) {
    for (const NormalTrees::Split& split : tree.splits) {
      if (split.set < 0) {
        ordered_[{split.feature, split.nan_is_high}];
        continue;
      }
      std::map<double, int64_t>& bits = categorical_[split.feature].bits;
      for (const double member : normal.sets[split.set]) bits[member];
    }
  }
  if (ordered_.empty()) ordered_[{0, false}];  // Leaves test a column too.
  for (auto& [key, column] : ordered_) column = count_++;
  for (auto& [feature, categories] : categorical_) {
    int64_t bits = 0;
    for (auto& [value, bit] : categories.bits) bit = bits++;
    categories.first = count_;
    count_ += CeilDiv(std::max<int64_t>(bits, 1), kCategories);
    categories.end = count_;
  }
}

std::vector<TreeColumns::Test> TreeColumns::TestsOf(const NormalTrees::Split& split) const {
  if (split.set < 0)
    return {{ordered_.at({split.feature, split.nan_is_high}), split.threshold, -1}};
  const Categories& categories = categorical_.at(split.feature);
  std::vector<Test> tests;
  for (const double member : normal_.sets[split.set]) {
    const int64_t bit = categories.bits.at(member);
    const int64_t column = categories.first + bit / kCategories;
    if (tests.empty() || tests.back().column != column) tests.push_back({column, 0, 0});
    tests.back().mask |= int64_t{1} << bit % kCategories;
  }
  if (tests.empty()) tests.push_back({categories.first, 0, 0});
  if (split.nan_is_high) tests.front().mask |= int64_t{1} << kCategories;
  return tests;
}

Array TreeColumns::KeysOf(const Array& x, DType type) const {
  const Array keys = OrderedKeys(x, type);
  return has_categories() ? Concat({keys, CategoryBits(x, type)}, 1) : keys;
}

Array TreeColumns::OrderedKeys(const Array& x, DType type) const {
  std::vector<int64_t> features;
  std::vector<Scalar> of_nan;
  for (const auto& [key, column] : ordered_) {
    features.push_back(key.first);
    of_nan.push_back(key.second ? Scalar::Highest(type) : Scalar::Lowest(type));
  }
  const Array missing =
      x.builder->Table(type, {std::ssize(of_nan)}, [&](int64_t i) { return of_nan[i]; });
  return Each(Take(x, 1, features), missing, [](const Expr& value, const Expr& key) {
    return Select(IsNan(value), key, OrderedKey(value));
  });
}

Array TreeColumns::CategoryBits(const Array& x, DType type) const {
  std::vector<int64_t> features;
  std::vector<double> values;
  for (const auto& [feature, categories] : categorical_) {
    features.insert(features.end(), categories.end - categories.first, feature);
    for (const auto& [value, bit] : categories.bits) values.push_back(value);
    values.resize(features.size() * kCategories, NAN);
  }
  Builder& builder = *x.builder;
  const Array taken = Take(x, 1, features);
  const Array table = builder.Floats(x.type, {std::ssize(features), kCategories}, values);
  const Array bits = builder.Table(
      type, {kCategories}, [&](int64_t i) { return Scalar::FromInteger(type, int64_t{1} << i); });
  const Array found = builder.Reduce(
      taken.shape, {kCategories}, Reducer::kSum, [&](const Indices& i, const Indices& k) {
        return Select(Equal(taken(i), table({i[1], k[0]})), bits(k), Constant(type, 0));
      });
  return Each(taken, found, [&](const Expr& value, const Expr& key) {
    return Select(IsNan(value), Constant(type, 1 << kCategories), key);
  });
}

}  // namespace hone::onnx

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array MatrixProduct(const Node& node) {
  const Array a = node.Input(0, Types::kNumbers);
  return MatMul(a, node.InputLike(1, a));
}

Array Gemm(const Node& node) {
  const Array a = node.Input(0, Types::kNumbers);
  const Array b = node.InputLike(1, a);
  RequireRank(a, node.opset() < 29 ? 2 : 1, node.opset() < 29 ? 2 : kMaxRank, "A");
  RequireRank(b, 2, 2, "B");
  const auto turned = [&](const Array& x, const char* flag) {
    return node.Flag(flag) && x.rank() > 1 ? MoveAxis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Array left = turned(a, "transA");
  Array product = MatMul(left, turned(b, "transB"));
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Has(2) ? node.Float("beta", 1) : 0;
  // Integers are rounded once, after the sum.
  const bool is_whole = alpha == 1 && (beta == 0 || beta == 1);
  const DType type = IsFloat(a.type) || is_whole ? a.type : DType::kFloat64;
  const auto scaled = [&](const Expr& x, double factor) {
    return Cast(x, type) * Constant(type, factor);
  };
  if (beta == 0) {
    if (alpha == 1) return product;
    return Each(product, [&](const Expr& x) { return Cast(scaled(x, alpha), a.type); });
  }
  const Array c = node.InputLike(2, a);
  RequireStretchesTo(c, product.shape, "C");
  return Each(product, c, [&](const Expr& x, const Expr& y) {
    return Cast(scaled(x, alpha) + scaled(y, beta), a.type);
  });
}

// A letter, or a negative number for an axis under the ellipsis, counted from its end.
using Labels = std::vector<int>;

struct Labelled {
  Array array;
  Labels labels;
};

bool Contains(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

// `dotted` is the number of axes that an ellipsis stands for.
Labels ParseTerm(std::string_view term, int dotted) {
  Labels labels;
  for (bool has_dots = false; !term.empty();) {
    if (term.starts_with("...") && !std::exchange(has_dots, true)) {
      for (int label = -dotted; label < 0; ++label) labels.push_back(label);
      term.remove_prefix(3);
    } else {
      Require(absl::ascii_isalpha(term[0]), "the equation has ", Quoted{term.substr(0, 1)},
              " where a letter should be");
      labels.push_back(term[0]);
      term.remove_prefix(1);
    }
  }
  return labels;
}

// The product of the factors, summed over the labels that are not kept.
Labelled Contract(const std::vector<Labelled>& factors, const Labels& kept,
                  const std::map<int, Index>& sizes) {
  Labels all = kept;
  for (const Labelled& factor : factors) {
    for (const int label : factor.labels) {
      if (!Contains(all, label)) all.push_back(label);
    }
  }
  Shape extents;
  for (const int label : all) extents.push_back(sizes.at(label));
  const int rank = static_cast<int>(kept.size());
  const auto term = [&](const Indices& i, const Indices& inner) {
    const Indices axes = Chain({i, inner});
    Expr product;
    for (const auto& [array, labels] : factors) {
      Indices at;
      for (const int label : labels)
        at.push_back(axes[std::ranges::find(all, label) - all.begin()]);
      product = product ? product * array.Stretched(at) : array.Stretched(at);
    }
    return product;
  };
  return {factors[0].array.builder->Reduce(Part(extents, 0, rank), Tail(extents, rank),
                                           Reducer::kSum, term),
          kept};
}

Array Einsum(const Node& node) {
  const std::string equation = absl::StrReplaceAll(node.String("equation"), {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  const std::vector<Array> inputs = node.Inputs(Types::kNumbers);
  Require(sides.size() <= 2 && terms.size() == inputs.size(), "the equation ", Quoted{equation},
          " does not fit ", inputs.size(), " inputs");

  std::vector<Labelled> operands;
  std::map<int, Index> sizes;
  std::map<int, int> uses;
  int most_dotted = 0;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const int dotted =
        std::max(inputs[k].rank() - static_cast<int>(ParseTerm(terms[k], 0).size()), 0);
    most_dotted = std::max(most_dotted, dotted);
    const Labels labels = ParseTerm(terms[k], dotted);
    Require(labels.size() == inputs[k].rank(), Quoted{terms[k]}, " does not fit the shape ",
            inputs[k].shape);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      Index& size = sizes.emplace(labels[axis], 1).first->second;
      size = BroadcastShape(node.sizes(), {size}, {inputs[k].shape[axis]})[0];
      ++uses[labels[axis]];
    }
    operands.push_back({inputs[k], labels});
  }

  Labels result;
  if (sides.size() == 2) result = ParseTerm(sides[1], most_dotted);
  for (const auto& [label, count] : uses) {
    if (sides.size() == 1 && (label < 0 || count == 1)) result.push_back(label);
  }
  for (const int label : result) {
    Require(uses.contains(label) && std::ranges::count(result, label) == 1, "the result of ",
            Quoted{equation}, " must name each axis once, and only axes of the inputs");
  }

  // Two at a time, so that each step is a matrix product.
  std::vector<Labelled> factors;
  for (const Labelled& operand : operands) {
    if (factors.size() == 2) {
      Labels kept;
      for (const Labelled& factor : factors) {
        for (const int label : factor.labels) {
          const bool is_needed = uses[label] > 0 || Contains(result, label);
          if (is_needed && !Contains(kept, label)) kept.push_back(label);
        }
      }
      factors = {Contract(factors, kept, sizes)};
    }
    factors.push_back(operand);
    for (const int label : operand.labels) --uses[label];
  }
  return Contract(factors, result, sizes).array;
}

}  // namespace

Operators ProductOperators() {
  return {
      {"Einsum", kMany, "equation", Einsum},
      {"Gemm", 3, "alpha beta broadcast transA transB", Gemm},
      {"MatMul", 2, "", MatrixProduct},
  };
}

}  // namespace hone::onnx

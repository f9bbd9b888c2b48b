#include "compiler/ir/index/index_text.h"

#include "base/status_macros.h"

namespace hone {
namespace {

absl::Status Bad(const std::string& cause) { return absl::InvalidArgumentError(cause); }

class IndexParser {
 public:
  IndexParser(std::string_view text, const Indices& variables, const SizeRanges& sizes)
      : rest_(text), variables_(variables), sizes_(sizes) {}

  absl::StatusOr<Indices> List() {
    Indices list;
    if (!Take("[")) return Bad("expected a list");
    while (!Take("]")) {
      if (!list.empty() && !Take(",")) return Bad("expected a comma");
      HONE_ASSIGN_OR_RETURN(list.emplace_back(), Sum(0));
    }
    if (!rest_.empty()) return Bad("text after a list");
    return list;
  }

 private:
  bool Take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  absl::StatusOr<int64_t> Number() {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    rest_.remove_prefix(digits.size());
    return ParseNumber<int64_t>(digits);
  }

  absl::StatusOr<Index> Sum(int depth) {
    Index sum;
    bool negative = Take("-");
    do {
      HONE_ASSIGN_OR_RETURN(const Index term, Term(depth));
      sum = negative ? sum - term : sum + term;
      negative = Take("-");
    } while (negative || Take("+"));
    return sum;
  }

  absl::StatusOr<Index> Term(int depth) {
    if (depth > 64) return Bad("an index is nested too deeply");
    if (Take("i")) {
      HONE_ASSIGN_OR_RETURN(const int64_t id, Number());
      if (id >= variables_.size()) return Bad("an index uses an axis that the stage lacks");
      return variables_[id];
    }
    if (Take("n")) {
      HONE_ASSIGN_OR_RETURN(const int64_t id, Number());
      if (!sizes_.contains(id)) return Bad("an index uses a size that is not declared");
      return Index::Size(static_cast<int>(id), sizes_.at(id));
    }
    for (const std::string_view name : {"mul(", "div(", "mod(", "min(", "max("}) {
      if (Take(name)) return Call(name, depth);
    }
    HONE_ASSIGN_OR_RETURN(const int64_t factor, Number());
    if (!Take("*")) return Index(factor);
    HONE_ASSIGN_OR_RETURN(const Index atom, Term(depth + 1));
    return atom * factor;
  }

  absl::StatusOr<Index> Call(std::string_view name, int depth) {
    HONE_ASSIGN_OR_RETURN(const Index left, Sum(depth + 1));
    if (!Take(",")) return Bad("expected a comma");
    HONE_ASSIGN_OR_RETURN(const Index right, Sum(depth + 1));
    if (!Take(")")) return Bad("expected a closing bracket");
    if (name == "mul(") return left * right;
    if (name == "min(") return Min(left, right);
    if (name == "max(") return Max(left, right);
    // A size may be zero, but then nothing uses the result.
    if ((right.HasVariables() ? right.range().min : right.range().max) <= 0)
      return Bad("a divisor is not positive");
    return name == "div(" ? left / right : left % right;
  }

  std::string_view rest_;
  const Indices& variables_;
  const SizeRanges& sizes_;
};

}  // namespace

absl::StatusOr<Indices> ParseIndices(std::string_view text, const Indices& variables,
                                     const SizeRanges& sizes) {
  return IndexParser(text, variables, sizes).List();
}

}  // namespace hone

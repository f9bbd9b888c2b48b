#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define HONE_RETURN_IF_ERROR(expression)                              \
  do {                                                                \
    if (absl::Status hone_status = (expression); !hone_status.ok()) { \
      return hone_status;                                             \
    }                                                                 \
  } while (false)

#define HONE_CONCAT_INNER(a, b) a##b
#define HONE_CONCAT(a, b) HONE_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HONE_ASSIGN_OR_RETURN_IMPL(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define HONE_ASSIGN_OR_RETURN(target, expression) \
  HONE_ASSIGN_OR_RETURN_IMPL(HONE_CONCAT(hone_result_, __LINE__), target, expression)

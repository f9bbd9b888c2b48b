#pragma once

// The canonical text of a subgraph. A line defines a tensor; the indented lines after a stage
// define its expression nodes, and then say which node is its term, position and value:
//
//   hone-subgraph 1
//   t0 input float32 [8,3]
//   t1 reduce float32 [8] sum [3]
//    e0 load t0 [i0,i1]
//    e1 acc float32
//    term e0
//    value e1
//
// Version 2 adds run-time sizes, in lines before the tensors, and is written only if there are any:
//
//   n0 size 1 to 512 tuned 14 packed 85
//
// Version 3 adds the lines "no mixing" and "no flushing" before those, and likewise is written only
// if there is one.
//
// Version 4 adds an inner axis to a sort, as in "t1 sort int64 [5] [1000]", a position to a scan,
// and sizes whose ranges are open or hold negative values.
//
// Version 5 adds the types of codes, the operation "quantize", and a line such as "headroom 2"
// before the sizes.
//
// Version 6 adds forests.

#include <string_view>

#include "absl/strings/string_view.h"
#include "compiler/ir/tensor.h"

namespace hone::subgraph_text {

inline constexpr absl::string_view kHeaders[] = {"hone-subgraph 1", "hone-subgraph 2",
                                                 "hone-subgraph 3", "hone-subgraph 4",
                                                 "hone-subgraph 5", "hone-subgraph 6"};
inline constexpr std::string_view kKinds[] = {"input", "constant", "map",     "reduce",
                                              "scan",  "sort",     "scatter", "forest"};
inline constexpr std::string_view kReducers[] = {"sum", "product", "min", "max", "replace"};
inline constexpr std::string_view kShortcuts[] = {"mixing", "flushing"};

inline bool HasReducer(TensorKind kind) {
  return kind > TensorKind::kMap && kind != TensorKind::kSort;
}

}  // namespace hone::subgraph_text

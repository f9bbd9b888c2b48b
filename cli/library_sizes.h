#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/library/library.h"

namespace hone {

// By the name of a size that has a range.
using SizeValues = std::map<std::string, int64_t>;

// Such as "batch=1, length=37".
std::string ToText(const SizeValues& sizes);
// The values that a tensor of this shape gives to the sizes of an input.
void ReadSizes(const LibraryDescription& library, const LibraryTensor& input,
               const std::vector<int64_t>& shape, SizeValues& sizes);
// The single values among those of --dim. It is an error to name a size that has no range.
absl::StatusOr<SizeValues> ChosenSizes(const LibraryDescription& library,
                                       const std::map<std::string, Range>& dims);

// Sets the library's shapes, and gives all its sizes. Those that are not chosen are as at its main
// point, or as near as the model lets them be: a mask's length follows the other lengths.
absl::StatusOr<SizeValues> SetSizes(Library& library, const SizeValues& chosen);

// Sizes that the library takes: those it was tuned for, all at their least, and then each at its
// greatest, or at twice its main value if it is open. For a library without ranges, just one with
// no values.
std::vector<SizeValues> SizesToCheck(Library& library);

}  // namespace hone

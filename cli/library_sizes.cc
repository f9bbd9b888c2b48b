#include "cli/library_sizes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/terminal/output.h"

namespace hone {
namespace {

// How far a size is moved to suit the others, and how far from an end a valid value is sought.
constexpr int64_t kFarthestMove = 1 << 14;
constexpr int64_t kFarthestFromEnd = 128;

absl::Status Apply(Library& library, const SizeValues& sizes) {
  std::vector<std::vector<int64_t>> shapes;
  for (const LibraryTensor& input : library.inputs()) {
    std::vector<int64_t>& shape = shapes.emplace_back(input.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (sizes.contains(input.dim_names[axis])) shape[axis] = sizes.at(input.dim_names[axis]);
    }
  }
  return library.SetShapes(shapes);
}

// Takes what is not chosen from `others`, and moves one of those if it must.
absl::StatusOr<SizeValues> SetSizesNear(Library& library, const SizeValues& chosen,
                                        const SizeValues& others) {
  SizeValues sizes = chosen;
  sizes.insert(others.begin(), others.end());
  const absl::Status refusal = Apply(library, sizes);
  if (refusal.ok()) return sizes;
  // One size follows from others as a sum or a multiple, so an open range need not be searched far.
  int64_t farthest = kFarthestFromEnd;
  for (const auto& [name, range] : library.description().ranges) {
    farthest = std::max(farthest, IsOpen(range) ? 2 * sizes.at(name) : range.max);
  }
  for (int64_t distance = 1; distance <= std::min(farthest, kFarthestMove); ++distance) {
    bool any_in_range = false;
    for (const auto& [name, range] : library.description().ranges) {
      for (const int64_t value : {others.at(name) - distance, others.at(name) + distance}) {
        if (chosen.contains(name) || value < range.min || value > range.max) continue;
        any_in_range = true;
        sizes[name] = value;
        if (Apply(library, sizes).ok()) return sizes;
        sizes[name] = others.at(name);
      }
    }
    if (!any_in_range) break;
  }
  return refusal;
}

// Moves one size as far toward `end` as the model takes it. Those in `kept` stay.
SizeValues Toward(Library& library, const SizeValues& sizes, const std::string& name, int64_t end,
                  SizeValues kept) {
  const int64_t distance = std::abs(end - sizes.at(name));
  for (int64_t back = 0; back < std::min(distance, kFarthestFromEnd); ++back) {
    kept[name] = end < sizes.at(name) ? end + back : end - back;
    if (auto moved = SetSizesNear(library, kept, sizes); moved.ok()) return *std::move(moved);
  }
  return sizes;
}

}  // namespace

std::string ToText(const SizeValues& sizes) {
  return Printable(absl::StrJoin(sizes, ", ", absl::PairFormatter("=")));
}

void ReadSizes(const LibraryDescription& library, const LibraryTensor& input,
               const std::vector<int64_t>& shape, SizeValues& sizes) {
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    const std::string& name = input.dim_names[axis];
    if (library.ranges.contains(name)) sizes.emplace(name, shape[axis]);
  }
}

absl::StatusOr<SizeValues> ChosenSizes(const LibraryDescription& library,
                                       const std::map<std::string, Range>& dims) {
  SizeValues chosen;
  for (const auto& [name, range] : dims) {
    if (library.ranges.contains(name)) {
      if (range.min == range.max) chosen[name] = range.min;
      continue;
    }
    const auto add_name = [](std::string* text, const auto& entry) {
      absl::StrAppend(text, "\"", Printable(entry.first), "\"");
    };
    return absl::InvalidArgumentError(absl::StrCat(
        "--dim: the library has no range for \"", Printable(name), "\"\nthose with ranges are: ",
        library.ranges.empty() ? "none" : absl::StrJoin(library.ranges, ", ", add_name)));
  }
  return chosen;
}

absl::StatusOr<SizeValues> SetSizes(Library& library, const SizeValues& chosen) {
  const std::vector<SizeValues>& points = library.description().points;
  return points.empty() ? SizeValues() : SetSizesNear(library, chosen, points.front());
}

std::vector<SizeValues> SizesToCheck(Library& library) {
  std::vector<SizeValues> all = library.description().points;
  if (all.empty()) return {{}};
  const auto add = [&](const SizeValues& sizes) {
    if (std::ranges::count(all, sizes) == 0) all.push_back(sizes);
  };
  SizeValues least = all.front();
  SizeValues settled;
  for (const auto& [name, range] : library.description().ranges) {
    least = Toward(library, least, name, range.min, settled);
    settled[name] = least[name];
  }
  add(least);
  // Not all at once: the reference is slow, and a large batch of long inputs shows nothing new.
  SizeValues small = least;
  for (const auto& [name, value] : least) {
    if (value == 0) small = Toward(library, small, name, 1, {});
  }
  for (const auto& [name, range] : library.description().ranges) {
    // An open range has no end, so try a size that is not tuned for and that fills no tile.
    const int64_t end = IsOpen(range) ? 2 * all.front().at(name) + 1 : range.max;
    add(Toward(library, small, name, end, {}));
  }
  return all;
}

}  // namespace hone

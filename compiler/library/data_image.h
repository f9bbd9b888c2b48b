#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/bytes.h"

namespace hone {

// Assembler directives for the bytes. Where `pointers` has the address of eight of them, they give
// its symbol instead.
std::string DataDirectives(std::string_view bytes,
                           const std::map<const void*, std::string>& pointers = {});

// Arrays of C structs that point at each other, on their way into an object file. They are filled
// as the structs that they are, so the compiler that builds Hone decides their layout. A pointer
// field stays null here: the PointAt calls note its target, for the linker to fill in.
class DataImage {
 public:
  // Zeroed rows, which last as long as the image.
  template <typename Row>
  std::span<Row> Add(size_t count) {
    static_assert(std::has_unique_object_representations_v<Row>, "padding would not repeat");
    return {static_cast<Row*>(AddArray(count * sizeof(Row))), count};
  }

  template <typename Rows>
  std::span<typename Rows::value_type> Copy(const Rows& rows) {
    const std::span copy = Add<typename Rows::value_type>(rows.size());
    std::ranges::copy(rows, copy.begin());
    return copy;
  }

  // `field` is in a row of this image, and `array` is one that Add or Copy returned.
  template <typename Row>
  void PointAt(const Row*& field, std::span<Row> array) {
    PointAtSymbol(field, labels_.at(array.data()));
  }
  void PointAtText(const char*& field, const std::string& text) {
    PointAt(field, Copy(text + '\0'));
  }
  template <typename Target>
  void PointAtSymbol(Target*& field, const std::string& symbol) {
    pointers_[static_cast<const void*>(&field)] = symbol;
  }

  // Defines all the arrays, and the first as a global symbol.
  std::string ToAssembly(const std::string& symbol) const;

 private:
  void* AddArray(size_t bytes);

  std::vector<Bytes> arrays_;
  std::map<const void*, std::string> labels_;    // by the address of an array
  std::map<const void*, std::string> pointers_;  // by the address of a field
};

}  // namespace hone

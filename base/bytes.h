#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>

#include "base/check.h"

namespace hone {

// A shared view of bytes that keeps their owner (a heap block, a mapped file) alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(const std::shared_ptr<const void>& owner, const void* data, size_t size)
      : data_(owner, static_cast<const char*>(data)), size_(size) {}

  // Uninitialised, and aligned to a cache line.
  static Bytes Allocate(size_t size) {
    constexpr std::align_val_t kAlignment{64};
    const std::shared_ptr<void> block(::operator new(size, kAlignment),
                                      [](void* data) { ::operator delete(data, kAlignment); });
    return {block, block.get(), size};
  }

  static Bytes Copy(const void* data, size_t size) {
    Bytes copy = Allocate(size);
    if (size > 0) std::memcpy(copy.mutable_data(), data, size);
    return copy;
  }

  const char* data() const { return data_.get(); }
  // Only for memory that the caller allocated.
  char* mutable_data() { return const_cast<char*>(data_.get()); }
  size_t size() const { return size_; }
  std::string_view view() const { return {data(), size_}; }

  Bytes Slice(size_t offset, size_t size) const {
    HONE_CHECK(offset <= size_ && size <= size_ - offset);
    return {data_, data() + offset, size};
  }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

}  // namespace hone

/* Heapsort, since it needs no memory. Positions break ties, which makes it stable. */
#include <stdbool.h>

#include "runtime/kernel_abi.h"

static bool Precedes(const int64_t* keys, int64_t a, int64_t b) {
  return keys[a] < keys[b] || (keys[a] == keys[b] && a < b);
}

static void SiftDown(const int64_t* keys, int64_t* heap, int64_t size, int64_t hole, int64_t item) {
  for (int64_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
    child += child + 1 < size && Precedes(keys, heap[child], heap[child + 1]);
    if (!Precedes(keys, item, heap[child])) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = item;
}

void hone_argsort(const int64_t* keys, int64_t* order, int64_t count) {
  for (int64_t i = 0; i < count; ++i) order[i] = i;
  for (int64_t i = count / 2 - 1; i >= 0; --i) SiftDown(keys, order, count, i, order[i]);
  for (int64_t size = count - 1; size > 0; --size) {
    const int64_t item = order[size];
    order[size] = order[0];
    SiftDown(keys, order, size, 0, item);
  }
}

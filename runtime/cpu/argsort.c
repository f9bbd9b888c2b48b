/* A merge sort that keeps only the smallest items. It takes the keys in batches, and passes over
   those that cannot displace a kept one. No order of the keys makes it slower than n log k. */
#include "runtime/kernel_abi.h"

typedef struct {
  int64_t key;
  int64_t position;
} Item;

enum {
  kRun = 8,           /* items that are sorted by insertion, before the first merge */
  kMostInserted = 16, /* to keep this few, insertion beats merging */
};

_Static_assert(3 * sizeof(Item) == kHoneSortScratch * sizeof(int64_t), "three lists of items");

static int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Among the sorted items before `hole`, after those with an equal key. */
static void Insert(Item* items, int64_t hole, Item item) {
  for (; hole > 0 && item.key < items[hole - 1].key; --hole) items[hole] = items[hole - 1];
  items[hole] = item;
}

/* Writes the first `count` items, of which there must be enough. On a tie, `a` goes first. */
static void Merge(const Item* a, const Item* a_end, const Item* b, const Item* b_end, Item* out,
                  int64_t count) {
  const Item* const end = out + count;
  while (out < end && a < a_end && b < b_end) {
    /* Without a branch, which would be mispredicted half of the time. */
    const int64_t takes_b = b->key < a->key;
    *out++ = *(takes_b ? b : a);
    a += 1 - takes_b;
    b += takes_b;
  }
  for (const Item* rest = a < a_end ? a : b; out < end;) *out++ = *rest++;
}

static void Swap(Item** a, Item** b) {
  Item* const first = *a;
  *a = *b;
  *b = first;
}

/* The two lists may change places. */
static void Sort(Item** items, Item** spare, int64_t count) {
  for (int64_t i = 0; i < count; ++i) Insert(*items + i / kRun * kRun, i % kRun, (*items)[i]);
  for (int64_t run = kRun; run < count; run *= 2) {
    for (int64_t first = 0; first < count; first += 2 * run) {
      const Item* const middle = *items + Least(first + run, count);
      const int64_t end = Least(first + 2 * run, count);
      Merge(*items + first, middle, middle, *items + end, *spare + first, end - first);
    }
    Swap(items, spare);
  }
}

/* The first position from `next` on with a key below the limit, or `count`. */
static int64_t NextBelow(const int64_t* keys, int64_t next, int64_t count, int64_t limit) {
  for (; next + 4 <= count; next += 4) {
    if (keys[next] < limit) return next;
    if (keys[next + 1] < limit) return next + 1;
    if (keys[next + 2] < limit) return next + 2;
    if (keys[next + 3] < limit) return next + 3;
  }
  while (next < count && keys[next] >= limit) ++next;
  return next;
}

void hone_argsort(const int64_t* keys, int64_t count, int64_t* order, int64_t wanted,
                  int64_t* scratch) {
  for (; wanted > count; --wanted) order[wanted - 1] = 0;
  if (wanted <= 0) return;
  Item* kept = (Item*)scratch;
  Item* spare = kept + wanted;
  Item* batch = spare + wanted;
  for (int64_t i = 0; i < wanted; ++i) kept[i] = (Item){keys[i], i};
  Sort(&kept, &spare, wanted);
  int64_t size = 0;
  for (int64_t next = wanted; next <= count; ++next) {
    next = NextBelow(keys, next, count, kept[wanted - 1].key);
    if (next < count && wanted <= kMostInserted) {
      Insert(kept, wanted - 1, (Item){keys[next], next});
    } else if (next < count) {
      batch[size++] = (Item){keys[next], next};
    }
    if (size == wanted || (size > 0 && next == count)) {
      Sort(&batch, &spare, size);
      Merge(kept, kept + wanted, batch, batch + size, spare, wanted);
      Swap(&kept, &spare);
      size = 0;
    }
  }
  for (int64_t i = 0; i < wanted; ++i) order[i] = kept[i].position;
}

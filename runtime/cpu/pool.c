/* Each thread has a queue: its contiguous share of a step's work items, the same every time, so
   that it finds its data in its own cache. A share is cut into chunks. The owner claims them from
   the front, and threads with nothing left claim them from the back.

   The caller waits for the items and never for a thread, so a thread that is asleep or has no core
   delays nobody. The next step may therefore overwrite a queue at any time, except while one of its
   chunks is claimed and unreported: only then may a thread read the queue's other fields. */
#include "runtime/cpu/pool.h"

#include <stdatomic.h>

#include "runtime/cpu/machine.h"
#include "runtime/system.h"

enum {
  kChunks = 8,
  kLineBytes = 128, /* many CPUs fetch cache lines in pairs */
  kNeighbours = 7,  /* queues that a worker tries to steal from; the caller tries all */
  kPausesPerClockRead = 32,
  kWorkerYieldNanoseconds = 20 * 1000,
  kWorkerSpinNanoseconds = 1000 * 1000,
  kCallerSpinNanoseconds = 200 * 1000,
};

enum { kAwake, kSleeping, kStopping };

/* The unclaimed chunks [front, back) of a queue in step number `epoch`, packed for one atomic. */
static uint64_t Ticket(uint64_t epoch, int front, int back) {
  return epoch << 16 | (uint64_t)front << 8 | (uint64_t)back;
}
static uint64_t EpochOf(uint64_t ticket) { return ticket >> 16; }

typedef struct {
  /* A worker learns of a step and all about it from this one cache line. */
  _Alignas(kLineBytes) _Atomic uint64_t ticket;
  HoneStepFunction* step;
  void* const* buffers;
  int64_t first_item;
  int64_t items;
  int32_t chunks;
  int32_t queues_in_step;

  _Alignas(kLineBytes) HoneFault fault;
  HonePool* pool;
  ThreadHandle thread;
  bool started;
} Queue;

struct HonePool {
  int32_t threads;
  int32_t process;
  bool spin;
  char* scratch;
  int64_t scratch_stride;

  _Alignas(kLineBytes) _Atomic uint32_t workers_state; /* a futex */
  _Atomic bool faulted;

  _Alignas(kLineBytes) _Atomic int64_t pending_items;
  _Atomic uint32_t caller_state; /* a futex */
  uint64_t epoch;

  Queue queues[];
};

static int64_t PoolBytes(int32_t threads) {
  return (int64_t)(sizeof(HonePool) + threads * sizeof(Queue));
}

static void SleepOn(_Atomic uint32_t* state) {
  syscall(kSysFutex, state, kFutexWaitPrivate, kSleeping, NULL);
}

static void WakeAll(_Atomic uint32_t* state) {
  syscall(kSysFutex, state, kFutexWakePrivate, INT32_MAX);
}

static void WakeIfSleeping(_Atomic uint32_t* state) {
  if (atomic_load(state) == kSleeping && atomic_exchange(state, kAwake) == kSleeping) {
    WakeAll(state);
  }
}

static void Pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

static void RunItems(HonePool* pool, int self, HoneStepFunction* step, void* const* buffers,
                     int64_t begin, int64_t end) {
  HoneFault* fault = &pool->queues[self].fault;
  step(buffers, begin, end, pool->scratch + self * pool->scratch_stride, fault);
  if (fault->failed) atomic_store_explicit(&pool->faulted, true, memory_order_relaxed);
}

/* Claims and runs half of what is left in a queue, until nothing is. Returns the items done. */
static int64_t DrainQueue(HonePool* pool, int self, int owner, uint64_t epoch) {
  Queue* queue = &pool->queues[owner];
  int64_t done = 0;
  for (;;) {
    uint64_t ticket = atomic_load_explicit(&queue->ticket, memory_order_relaxed);
    const int front = (int)(ticket >> 8 & 0xff);
    const int back = (int)(ticket & 0xff);
    if (EpochOf(ticket) != epoch || front == back) return done;
    const int count = (back - front + 1) / 2;
    const bool own = self == owner;
    const uint64_t rest =
        own ? Ticket(epoch, front + count, back) : Ticket(epoch, front, back - count);
    if (!atomic_compare_exchange_weak(&queue->ticket, &ticket, rest)) continue;
    const int first = own ? front : back - count;
    const int64_t begin = queue->first_item + queue->items * first / queue->chunks;
    const int64_t end = queue->first_item + queue->items * (first + count) / queue->chunks;
    RunItems(pool, self, queue->step, queue->buffers, begin, end);
    done += end - begin;
  }
}

/* Returns whether the step is over. */
static bool Report(HonePool* pool, int64_t done) {
  return done > 0 && atomic_fetch_sub(&pool->pending_items, done) == done;
}

static void Work(HonePool* pool, int self, uint64_t epoch) {
  const int64_t own = DrainQueue(pool, self, self, epoch);
  if (own == 0) return;
  const int queues = pool->queues[self].queues_in_step;
  bool over = Report(pool, own);
  for (int i = 1; !over && i < queues && i <= kNeighbours; ++i) {
    over = Report(pool, DrainQueue(pool, self, (self + i) % queues, epoch));
  }
  if (over) WakeIfSleeping(&pool->caller_state);
}

static bool HasStepOrStop(Queue* queue, uint64_t seen) {
  return EpochOf(atomic_load(&queue->ticket)) != seen ||
         atomic_load(&queue->pool->workers_state) == kStopping;
}

/* May return early, as a futex does. */
static void AwaitStep(Queue* queue, uint64_t seen) {
  HonePool* pool = queue->pool;
  const int64_t start = NowNanoseconds();
  for (int64_t waited = 0; pool->spin && waited < kWorkerSpinNanoseconds;
       waited = NowNanoseconds() - start) {
    /* The thread that this one waits for may need its core. */
    if (waited > kWorkerYieldNanoseconds) sched_yield();
    for (int i = 0; i < kPausesPerClockRead; ++i) {
      if (HasStepOrStop(queue, seen)) return;
      Pause();
    }
  }
  uint32_t awake = kAwake;
  atomic_compare_exchange_strong(&pool->workers_state, &awake, kSleeping);
  if (!HasStepOrStop(queue, seen)) SleepOn(&pool->workers_state);
}

static void* WorkerMain(void* data) {
  Queue* queue = data;
  HonePool* pool = queue->pool;
  hone_enter_float_mode();
  while (atomic_load(&pool->workers_state) != kStopping) {
    const uint64_t epoch = EpochOf(atomic_load(&queue->ticket));
    Work(pool, (int)(queue - pool->queues), epoch);
    AwaitStep(queue, epoch);
  }
  return NULL;
}

static void AwaitItems(HonePool* pool) {
  const int64_t deadline = pool->spin ? NowNanoseconds() + kCallerSpinNanoseconds : 0;
  do {
    for (int i = 0; i < kPausesPerClockRead; ++i) {
      if (atomic_load(&pool->pending_items) == 0) return;
      Pause();
    }
  } while (NowNanoseconds() < deadline);
  for (;;) {
    atomic_store(&pool->caller_state, kSleeping);
    if (atomic_load(&pool->pending_items) == 0) break;
    SleepOn(&pool->caller_state);
  }
  atomic_store(&pool->caller_state, kAwake);
}

/* After a fork, the state may be that of a step half done. */
static void StartThreads(HonePool* pool, int32_t process) {
  pool->process = process;
  atomic_store(&pool->workers_state, kAwake);
  atomic_store(&pool->faulted, false);
  for (int i = 0; i < pool->threads; ++i) pool->queues[i] = (Queue){.pool = pool};
  /* The program's signal handlers belong on the program's threads. */
  SignalSet all;
  SignalSet previous;
  sigfillset(&all);
  sigprocmask(kSignalSetMask, &all, &previous);
  for (int i = 1; i < pool->threads; ++i) {
    Queue* queue = &pool->queues[i];
    queue->started = pthread_create(&queue->thread, NULL, WorkerMain, queue) == 0;
  }
  sigprocmask(kSignalSetMask, &previous, NULL);
}

HonePool* hone_pool_create(int32_t threads, bool spin) {
  HonePool* pool = hone_map_memory(PoolBytes(threads));
  if (!pool) return NULL;
  pool->threads = threads;
  pool->spin = spin;
  StartThreads(pool, getpid());
  return pool;
}

void hone_pool_destroy(HonePool* pool) {
  if (!pool) return;
  if (pool->process == getpid()) {
    atomic_store(&pool->workers_state, kStopping);
    WakeAll(&pool->workers_state);
    for (int i = 1; i < pool->threads; ++i) {
      if (pool->queues[i].started) pthread_join(pool->queues[i].thread, NULL);
    }
  }
  hone_unmap_memory(pool, PoolBytes(pool->threads));
}

void hone_pool_begin(HonePool* pool, int32_t process, char* scratch, int64_t stride) {
  if (pool->process != process) StartThreads(pool, process);
  /* Needless writes would take this line from the workers' caches. */
  if (pool->scratch != scratch) pool->scratch = scratch;
  if (pool->scratch_stride != stride) pool->scratch_stride = stride;
}

void hone_pool_run(HonePool* pool, HoneStepFunction* step, void* const* buffers, int64_t items) {
  const int queues = items < pool->threads ? (int)items : pool->threads;
  if (queues <= 1) {
    if (queues == 1) RunItems(pool, 0, step, buffers, 0, items);
    return;
  }
  const uint64_t epoch = pool->epoch = EpochOf(Ticket(pool->epoch + 1, 0, 0));
  atomic_store_explicit(&pool->pending_items, items, memory_order_relaxed);
  for (int i = queues - 1; i >= 0; --i) {
    Queue* queue = &pool->queues[i];
    queue->step = step;
    queue->buffers = buffers;
    /* Rounding up gives any odd item to the caller, which starts first. */
    queue->first_item = (items * i + queues - 1) / queues;
    queue->items = (items * (i + 1) + queues - 1) / queues - queue->first_item;
    queue->chunks = queue->items < kChunks ? (int32_t)queue->items : kChunks;
    queue->queues_in_step = queues;
    atomic_store_explicit(&queue->ticket, Ticket(epoch, 0, queue->chunks), memory_order_release);
  }
  /* A worker that falls asleep at this moment may miss the step, which costs only time. */
  WakeIfSleeping(&pool->workers_state);
  for (int owner = 0; owner < queues; ++owner) {
    if (Report(pool, DrainQueue(pool, 0, owner, epoch))) return;
  }
  AwaitItems(pool);
}

bool hone_pool_take_fault(HonePool* pool, HoneFault* fault) {
  if (!atomic_load_explicit(&pool->faulted, memory_order_relaxed)) return false;
  atomic_store_explicit(&pool->faulted, false, memory_order_relaxed);
  for (int i = pool->threads - 1; i >= 0; --i) {
    if (pool->queues[i].fault.failed) *fault = pool->queues[i].fault;
    pool->queues[i].fault.failed = 0;
  }
  return true;
}

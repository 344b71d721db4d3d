/* Counts the bytes that a program allocates and copies, and its syncs. Seeds its random bytes. */
#include "library.h"

#include <sys/mman.h>

/* Returns the row to count in, or NULL if this thread's work is not to be counted now. */
static inline Thread *counting_row(void) {
  return table && !local.own_work ? thread_row() : NULL;
}

static inline void count_allocated(int64_t size) {
  Thread *row = counting_row();
  if (!row) return;
  row->allocated += size;
  local.moved += size;
}

/* A large buffer is new memory each time, and its page faults can cost more than all the rest.
 * A round that measures memory forbids huge pages, since they would round its peak up. */
enum { HUGE_PAGE = 2 << 20 };
static void advise_huge_pages(void *memory, size_t size) {
  int saved_errno = errno;
  uintptr_t past_the_page = (uintptr_t)memory % (uintptr_t)getpagesize();
  if (table) madvise((char *)memory - past_the_page, size + past_the_page, MADV_HUGEPAGE);
  errno = saved_errno;
}

static inline void *counted(void *memory, size_t size) {
  if (memory) count_allocated((int64_t)size);
  if (memory && size >= HUGE_PAGE) advise_huge_pages(memory, size);
  return memory;
}

/* Marks the start (1) or the end (-1) of work that gcsperf does for itself. None of it counts. */
EXPORT void gcsperf_own_work(int step) {
  static __thread int64_t began;
  int before = local.own_work;
  local.own_work = before + step > 0 ? before + step : 0; /* A forked child begins with none. */
  if (!table || !before == !local.own_work) return;
  int64_t cpu = real_time(CLOCK_THREAD_CPUTIME_ID);
  if (before && began) __atomic_add_fetch(&this_process->own_cpu, cpu - began, __ATOMIC_RELAXED);
  began = before ? 0 : cpu;
}

EXPORT void gcsperf_uncount_allocated(int size) { count_allocated(-size); }

EXPORT void *malloc(size_t size) { return counted(NEXT(malloc)(size), size); }

EXPORT void *calloc(size_t count, size_t size) {
  return NEXT(calloc) ? counted(next.calloc(count, size), count * size) : NULL;
}

/* Only the difference counts. A socket is read into a large buffer, which is then shrunk to what
 * came, and how many reads that takes is a matter of chance. */
EXPORT void *realloc(void *memory, size_t size) {
  size_t before = table && memory ? malloc_usable_size(memory) : 0;
  void *result = NEXT(realloc)(memory, size);
  if (result && size >= HUGE_PAGE) advise_huge_pages(result, size);
  if (table && result) count_allocated((int64_t)malloc_usable_size(result) - (int64_t)before);
  return result;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
  return counted(NEXT(aligned_alloc)(alignment, size), size);
}

EXPORT void *memalign(size_t alignment, size_t size) {
  return counted(NEXT(memalign)(alignment, size), size);
}

EXPORT int posix_memalign(void **memory, size_t alignment, size_t size) {
  int error = NEXT(posix_memalign)(memory, alignment, size);
  if (!error) counted(*memory, size);
  return error;
}

EXPORT void *memmove(void *to, const void *from, size_t size) {
  Thread *row = counting_row();
  if (row) {
    row->copied += (int64_t)size;
    local.moved += (int64_t)size;
  }
  return NEXT(memmove)(to, from, size);
}

EXPORT void *memcpy(void *restrict to, const void *restrict from, size_t size) {
  return memmove(to, from, size);
}

static void count_sync(void) {
  Thread *row = counting_row();
  if (row) row->syncs++;
}

EXPORT int fsync(int file) {
  count_sync();
  return NEXT(fsync)(file);
}

EXPORT int fdatasync(int file) {
  count_sync();
  return NEXT(fdatasync)(file);
}

/* A caller that asks for GRND_RANDOM wants a secret, and gets real randomness. */
bool is_seeded(unsigned flags) { return table && table->random_seed && !(flags & GRND_RANDOM); }

EXPORT ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
  if (!is_seeded(flags)) return NEXT(getrandom)(buffer, size, flags);
  /* One count serves all processes, so no two draws are alike. It goes through SplitMix64. */
  uint64_t state = 0;
  for (size_t index = 0; index < size; index++, state >>= 8) {
    if (index % 8 == 0) {
      uint64_t draw = (uint64_t)__atomic_add_fetch(&table->random_draws, 1, __ATOMIC_RELAXED);
      state = (((uint64_t)table->random_seed << 32) + draw) * 0x9e3779b97f4a7c15;
      state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
      state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
      state ^= state >> 31;
    }
    ((unsigned char *)buffer)[index] = (unsigned char)state;
  }
  return (ssize_t)size;
}

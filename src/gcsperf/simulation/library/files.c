/* The times of files, as the virtual clock had them, and the files that matter when they are opened. */
#include "library.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Returns the virtual time at which the kernel gave a file this stamp. */
static int64_t virtual_time_at(int64_t stamp) {
  int64_t high = table->moments_used, low = high > ROWS ? high - ROWS : 0;
  while (high - low > 1) {
    int64_t middle = (low + high) / 2;
    if (table->moments[middle % ROWS].stamp <= stamp) low = middle;
    else high = middle;
  }
  const Moment *moment = &table->moments[low % ROWS];
  return moment->virtual + (moment->is_running ? 0 : stamp - moment->stamp);
}

/* Returns the time that the program is to see for a stamp, which is `wanted` if it has seen none.
 * A stamp keeps its first answer, or a file would seem to have changed. */
static int64_t remembered(int64_t stamp, int64_t wanted) {
  uint64_t hash = (uint64_t)stamp * 0x9e3779b97f4a7c15 >> 48;
  for (int step = 0; step < 32; step++) {
    FileTime *entry = &table->file_times[(hash + step) % ROWS];
    int64_t empty = 0;
    if (__atomic_compare_exchange_n(&entry->real, &empty, stamp, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST))
      return entry->virtual = wanted;
    if (entry->real == stamp) return entry->virtual ? entry->virtual : wanted;
  }
  return wanted;
}

static void translate(struct timespec *time) {
  int64_t stamp = to_nanoseconds(time);
  if (table->moments_used && stamp >= table->first_stamp && stamp <= real_time(CLOCK_REALTIME))
    *time = to_timespec(remembered(stamp, virtual_time_at(stamp)));
}

static int translated(long result, struct stat *status) {
  if (!result && table) {
    translate(&status->st_atim);
    translate(&status->st_mtim);
    translate(&status->st_ctim);
  }
  return (int)result;
}

/* These go straight to the kernel, as glibc has them under other names before 2.33. */
static int status_at(int folder, const char *path, void *status, int flags) {
  return translated(NEXT(syscall)(SYS_newfstatat, folder, path, status, flags), status);
}

static int status_of(int file, void *status) {
  return translated(NEXT(syscall)(SYS_fstat, file, status), status);
}

#define AS(symbol, parameters, call)                    \
  EXPORT int our_##symbol parameters __asm__(#symbol); \
  EXPORT int our_##symbol parameters { return call; }

#define STAT_FUNCTIONS(bits)                                                                       \
  AS(stat##bits, (const char *path, void *status), status_at(AT_FDCWD, path, status, 0))           \
  AS(lstat##bits, (const char *path, void *status),                                                \
     status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW))                                       \
  AS(fstat##bits, (int file, void *status), status_of(file, status))                               \
  AS(fstatat##bits, (int folder, const char *path, void *status, int flags),                       \
     status_at(folder, path, status, flags))                                                       \
  AS(__xstat##bits, (int version, const char *path, void *status),                                 \
     ((void)version, status_at(AT_FDCWD, path, status, 0)))                                        \
  AS(__lxstat##bits, (int version, const char *path, void *status),                                \
     ((void)version, status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)))                      \
  AS(__fxstat##bits, (int version, int file, void *status), ((void)version, status_of(file, status))) \
  AS(__fxstatat##bits, (int version, int folder, const char *path, void *status, int flags),       \
     ((void)version, status_at(folder, path, status, flags)))

STAT_FUNCTIONS()
STAT_FUNCTIONS(64)

EXPORT int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
  int result = (int)NEXT(syscall)(SYS_statx, folder, path, flags, mask, status);
  struct statx_timestamp *stamps[] = {&status->stx_atime, &status->stx_btime, &status->stx_ctime,
                                      &status->stx_mtime};
  for (int index = 0; !result && table && index < 4; index++) {
    struct timespec time = {stamps[index]->tv_sec, stamps[index]->tv_nsec};
    translate(&time);
    stamps[index]->tv_sec = time.tv_sec;
    stamps[index]->tv_nsec = (unsigned)time.tv_nsec;
  }
  return result;
}

/* A time that the program sets is of its own clock already. */
static void keep_as_set(const struct timespec times[2]) {
  for (int index = 0; table && times && index < 2; index++)
    if (times[index].tv_nsec < SECOND)
      remembered(to_nanoseconds(&times[index]), to_nanoseconds(&times[index]));
}

EXPORT int utimensat(int folder, const char *path, const struct timespec times[2], int flags) {
  keep_as_set(times);
  return NEXT(utimensat)(folder, path, times, flags);
}

EXPORT int futimens(int file, const struct timespec times[2]) {
  keep_as_set(times);
  return NEXT(futimens)(file, times);
}

static bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

/* A GPU that the process is not to use is opened all the same, to be counted. */
static bool is_accelerator(const char *path) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (starts_with(path, "/dev/nvidia")) return path[11] >= '0' && path[11] <= '9' && (!visible || *visible);
  return starts_with(path, "/dev/accel") || starts_with(path, "/dev/vfio/") ||
         !strcmp(path, "/dev/kfd") || !strcmp(path, "/dev/dxg");
}

/* Abseil, which gRPC and tensorstore use, reads the processor's speed here, and few kernels have
 * the file. Without it, Abseil times some sleeps whenever a mutex happens to be first contended. */
static int open_the_processors_speed(void) {
  int file = memfd_create("tsc_freq_khz", MFD_CLOEXEC);
  dprintf(file, "%lld\n", (long long)table->processor_khz);
  lseek(file, 0, SEEK_SET);
  return file;
}

bool has_accelerator;

static int open_at(int folder, const char *path, int flags, va_list more) {
  bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  int file = NEXT(openat)(folder, path, flags, has_mode ? va_arg(more, mode_t) : 0);
  if (file >= 0 && starts_with(path, "/dev/") && is_accelerator(path)) {
    has_accelerator = true;
    if (table) table->has_accelerator = 1;
  }
  if (file < 0 && errno == ENOENT && table && table->processor_khz &&
      !strcmp(path, "/sys/devices/system/cpu/cpu0/tsc_freq_khz"))
    return open_the_processors_speed();
  return file;
}

#define OPEN_FUNCTION(symbol, parameters, folder)       \
  EXPORT int our_##symbol parameters __asm__(#symbol); \
  EXPORT int our_##symbol parameters {                  \
    va_list more;                                       \
    va_start(more, flags);                              \
    int file = open_at(folder, path, flags, more);      \
    va_end(more);                                       \
    return file;                                        \
  }

OPEN_FUNCTION(open, (const char *path, int flags, ...), AT_FDCWD)
OPEN_FUNCTION(open64, (const char *path, int flags, ...), AT_FDCWD)
OPEN_FUNCTION(openat, (int folder, const char *path, int flags, ...), folder)
OPEN_FUNCTION(openat64, (int folder, const char *path, int flags, ...), folder)

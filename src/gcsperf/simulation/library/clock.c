/* The clocks that a program reads. */
#include "library.h"

/* The clock stands still while a program computes, but each reading must be a later one: programs
 * divide by the difference of two. So each reading puts the clocks a little further ahead. Python
 * rounds the time since 1970 to a double twice, as nanoseconds and as seconds, by 256 ns each. */
enum { STEP = 2, WALL_STEP = 520 };

extern int PyGILState_Check(void) __attribute__((weak));

int64_t real_time(clockid_t clock) {
  struct timespec time = {0};
  NEXT(clock_gettime)(clock, &time);
  return to_nanoseconds(&time);
}

/* gcsperf's own stopwatch reads this one. */
EXPORT int64_t gcsperf_real_time(void) { return real_time(CLOCK_MONOTONIC); }

/* Between two blocks the time passes at the real rate, from where the last block left it. */
int64_t virtual_time(void) {
  if (__atomic_load_n(&table->is_running, __ATOMIC_ACQUIRE)) return table->now;
  return real_time(CLOCK_MONOTONIC) + table->offset;
}

bool is_virtual(clockid_t clock) {
  return table && clock >= 0 && clock < CLOCKS && clock != CLOCK_PROCESS_CPUTIME_ID &&
         clock != CLOCK_THREAD_CPUTIME_ID;
}

static bool is_wall(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
}

static int64_t read_virtual(clockid_t clock) {
  /* This thread may hold the GIL. While another waits for that, it must not sleep. */
  int64_t owed = charge_for_spinning(READING_COST);
  /* Drivers read the raw clock, or any clock without the GIL, while they wait for a device. */
  if (owed && !threads_waiting_for_the_gil)
    sleep_off_spinning(owed, clock != CLOCK_MONOTONIC_RAW && PyGILState_Check && PyGILState_Check());
  local.last_tick = 0;
  int64_t time = virtual_time() + table->origins[clock];
  if (is_wall(clock))
    return time + (local.wall_lead = __atomic_add_fetch(&table->wall_lead, WALL_STEP, __ATOMIC_RELAXED));
  return time + (local.lead = __atomic_add_fetch(&table->lead, STEP, __ATOMIC_RELAXED));
}

/* Returns the time left until a deadline. It counts from the lead that this thread last saw, so
 * that the readings of other threads do not shorten a wait. */
int64_t time_until(clockid_t clock, const struct timespec *deadline) {
  int64_t lead = is_wall(clock) ? local.wall_lead : local.lead;
  return to_nanoseconds(deadline) - virtual_time() - table->origins[clock] - lead;
}

EXPORT int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!is_virtual(clock)) return NEXT(clock_gettime)(clock, time);
  *time = to_timespec(read_virtual(clock));
  return 0;
}

EXPORT int gettimeofday(struct timeval *restrict time, void *restrict zone) {
  struct timespec now;
  struct timeval *volatile wanted = time; /* It is declared never to be NULL, and sometimes is. */
  clock_gettime(CLOCK_REALTIME, &now);
  if (wanted) *wanted = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  if (zone) *(struct timezone *)zone = (struct timezone){0};
  return 0;
}

EXPORT time_t time(time_t *result) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (result) *result = now.tv_sec;
  return now.tv_sec;
}


/* Timed waits on semaphores, conditions, mutexes, locks, threads and futexes. */
#include "library.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <threads.h>

int threads_waiting_for_the_gil;

/* The GIL's condition lies within this variable of Python's. */
extern char _PyRuntime[] __attribute__((weak));
static size_t runtime_size;

void find_the_gil(void) {
  Dl_info info;
  const ElfW(Sym) *symbol = NULL;
  if (_PyRuntime && dladdr1(_PyRuntime, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
    runtime_size = symbol->st_size;
}

static bool is_valid(const struct timespec *time) {
  return time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

static int as_result(const Wait *wait, int error) {
  if (error) errno = wait->is_due ? ETIMEDOUT : error;
  return error ? -1 : 0;
}

EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline) {
  if (!is_virtual(clock) || !is_valid(deadline))
    return NEXT(sem_clockwait)(semaphore, clock, deadline);
  Wait wait = begin_wait(time_until(clock, deadline), TIMEOUT);
  int error;
  do error = NEXT(sem_clockwait)(semaphore, CLOCK_MONOTONIC, real_deadline(&wait)) ? errno : 0;
  while (must_wait_on(&wait, error));
  end_wait(&wait);
  return as_result(&wait, error);
}

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
  return sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
}

/* Python asks for the GIL again every 5 ms. That is a wait for computing, so it stays real. */
static int wait_for_the_gil(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration) {
  struct timespec real = to_timespec(real_time(CLOCK_MONOTONIC) + duration);
  local.spun = 0;
  __atomic_add_fetch(&threads_waiting_for_the_gil, 1, __ATOMIC_RELAXED);
  int error = NEXT(pthread_cond_clockwait)(condition, mutex, CLOCK_MONOTONIC, &real);
  __atomic_sub_fetch(&threads_waiting_for_the_gil, 1, __ATOMIC_RELAXED);
  return error;
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  clockid_t clock, const struct timespec *deadline) {
  if (!is_virtual(clock) || !is_valid(deadline))
    return NEXT(pthread_cond_clockwait)(condition, mutex, clock, deadline);
  int64_t duration = time_until(clock, deadline);
  if ((uintptr_t)condition - (uintptr_t)_PyRuntime < runtime_size)
    return wait_for_the_gil(condition, mutex, duration > 0 ? duration : 0);
  Wait wait = begin_wait(duration, TIMEOUT);
  int error = NEXT(pthread_cond_clockwait)(condition, mutex, CLOCK_MONOTONIC, real_deadline(&wait));
  /* To wait again here could miss a notification. The caller must expect a spurious wake-up. */
  if (must_wait_on(&wait, error)) error = 0;
  end_wait(&wait);
  return error;
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline) {
  return pthread_cond_clockwait(condition, mutex, clock_of(deadline), deadline);
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *deadline) {
  if (!is_virtual(clock) || !is_valid(deadline))
    return NEXT(pthread_mutex_clocklock)(mutex, clock, deadline);
  Wait wait = begin_wait(time_until(clock, deadline), TIMEOUT);
  int error;
  do error = NEXT(pthread_mutex_clocklock)(mutex, CLOCK_MONOTONIC, real_deadline(&wait));
  while (must_wait_on(&wait, error));
  end_wait(&wait);
  return error;
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline) {
  return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, deadline);
}

typedef int LockByDeadline(pthread_rwlock_t *, clockid_t, const struct timespec *);

static int wait_for_rwlock(LockByDeadline *real, pthread_rwlock_t *lock, clockid_t clock,
                           const struct timespec *deadline) {
  if (!is_virtual(clock) || !is_valid(deadline)) return real(lock, clock, deadline);
  Wait wait = begin_wait(time_until(clock, deadline), TIMEOUT);
  int error;
  do error = real(lock, CLOCK_MONOTONIC, real_deadline(&wait));
  while (must_wait_on(&wait, error));
  end_wait(&wait);
  return error;
}

EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock,
                                      const struct timespec *deadline) {
  return wait_for_rwlock(NEXT(pthread_rwlock_clockrdlock), lock, clock, deadline);
}

EXPORT int pthread_rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock,
                                      const struct timespec *deadline) {
  return wait_for_rwlock(NEXT(pthread_rwlock_clockwrlock), lock, clock, deadline);
}

EXPORT int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *deadline) {
  return pthread_rwlock_clockrdlock(lock, CLOCK_REALTIME, deadline);
}

EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *deadline) {
  return pthread_rwlock_clockwrlock(lock, CLOCK_REALTIME, deadline);
}

/* glibc 2.30 can join only by the wall clock. The short step makes up for a waking that is lost. */
EXPORT int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                                const struct timespec *deadline) {
  if (!deadline || !is_valid(deadline)) return NEXT(pthread_timedjoin_np)(thread, result, deadline);
  int64_t left = is_virtual(clock) ? time_until(clock, deadline)
                                   : to_nanoseconds(deadline) - real_time(clock);
  Wait wait = begin_wait(left, TIMEOUT);
  int error;
  do {
    struct timespec timeout = real_timeout(&wait);
    int64_t step = to_nanoseconds(&timeout) < SECOND / 20 ? to_nanoseconds(&timeout) : SECOND / 20;
    local.wake_by = to_timespec(real_time(CLOCK_REALTIME) + step);
    error = NEXT(pthread_timedjoin_np)(thread, result, &local.wake_by);
  } while (must_wait_on(&wait, error));
  end_wait(&wait);
  return error;
}

EXPORT int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *deadline) {
  return pthread_clockjoin_np(thread, result, CLOCK_REALTIME, deadline);
}

/* C11's conditions and mutexes are those of POSIX, but glibc's own calls do not pass through here. */
static int as_c11_result(int error) {
  return !error ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}

EXPORT int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline) {
  return as_c11_result(pthread_cond_clockwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex,
                                              CLOCK_REALTIME, deadline));
}

EXPORT int mtx_timedlock(mtx_t *mutex, const struct timespec *deadline) {
  return as_c11_result(pthread_mutex_clocklock((pthread_mutex_t *)mutex, CLOCK_REALTIME, deadline));
}

static long wait_on_futex(long address, long operation, long value, const struct timespec *timeout,
                          long bits) {
  bool is_relative = (operation & FUTEX_CMD_MASK) == FUTEX_WAIT;
  clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  Wait wait = begin_wait(is_relative ? to_nanoseconds(timeout) : time_until(clock, timeout), TIMEOUT);
  long by_deadline = FUTEX_WAIT_BITSET | (operation & FUTEX_PRIVATE_FLAG);
  if (is_relative) bits = FUTEX_BITSET_MATCH_ANY;
  int error;
  do error = NEXT(syscall)(SYS_futex, address, by_deadline, value, real_deadline(&wait), 0, bits) ? errno : 0;
  while (must_wait_on(&wait, error));
  end_wait(&wait);
  return as_result(&wait, error);
}

/* Rust's standard library and Abseil wait through this, and Rust also draws random bytes. */
EXPORT long syscall(long number, ...) {
  long argument[6];
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; index++) argument[index] = va_arg(list, long);
  va_end(list);
  if (table && number == SYS_futex && argument[3]) {
    int command = (int)argument[1] & FUTEX_CMD_MASK;
    const struct timespec *timeout = (const struct timespec *)argument[3];
    if ((command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && is_valid(timeout))
      return wait_on_futex(argument[0], (int)argument[1], argument[2], timeout, argument[5]);
  }
  if (number == SYS_getrandom && is_seeded((unsigned)argument[2]))
    return getrandom((void *)argument[0], (size_t)argument[1], (unsigned)argument[2]);
  return NEXT(syscall)(number, argument[0], argument[1], argument[2], argument[3], argument[4],
                       argument[5]);
}

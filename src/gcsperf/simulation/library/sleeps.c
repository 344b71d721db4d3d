/* Sleeps, and waits for descriptors and signals. */
#include "library.h"

static bool is_valid(const struct timespec *time) {
  return time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

static int yield(bool is_python) {
  int64_t owed = charge_for_spinning(POLL_COST);
  if (owed) sleep_off_spinning(owed, is_python);
  return NEXT(sched_yield)();
}

EXPORT int sched_yield(void) { return yield(false); }

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left) {
  if (!is_virtual(clock) || !is_valid(time)) return NEXT(clock_nanosleep)(clock, flags, time, left);
  int64_t duration = flags & TIMER_ABSTIME ? time_until(clock, time) : to_nanoseconds(time);
  if (duration <= 0) return yield(is_python_thread());
  Wait wait = begin_wait(duration, SLEEP);
  int error;
  do error = NEXT(clock_nanosleep)(CLOCK_MONOTONIC, TIMER_ABSTIME, real_deadline(&wait), NULL);
  while (must_wait_on(&wait, error ? error : ETIMEDOUT));
  int64_t rest = end_wait(&wait);
  if (!wait.is_due && left && !(flags & TIMER_ABSTIME)) *left = to_timespec(rest);
  return wait.is_due ? 0 : error;
}

EXPORT int nanosleep(const struct timespec *time, struct timespec *left) {
  int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
  if (error) errno = error;
  return error ? -1 : 0;
}

EXPORT int thrd_sleep(const struct timespec *time, struct timespec *left) {
  int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
  return !error ? 0 : error == EINTR ? -1 : -2;
}

EXPORT int usleep(useconds_t microseconds) {
  struct timespec time = to_timespec(microseconds * INT64_C(1000));
  return nanosleep(&time, NULL);
}

EXPORT unsigned sleep(unsigned seconds) {
  struct timespec time = {seconds, 0};
  return nanosleep(&time, &time) ? (unsigned)time.tv_sec : 0;
}

/* Makes the real call for some descriptors. Returns what that returns. */
typedef int Poll(void *arguments, const struct timespec *timeout, const sigset_t *mask);

/* Waits for descriptors. With none to wait for, the wait is a sleep. `timeout` becomes what is
 * left of it. */
static int wait_for_descriptors(Poll *poll, void *arguments, bool has_descriptors,
                                struct timespec *timeout, const sigset_t *mask) {
  if (!table || !timeout || !is_valid(timeout)) return poll(arguments, timeout, mask);
  int64_t duration = to_nanoseconds(timeout);
  /* A loop that sits out one timeout again and again, and reads no clock, is only ticking. */
  enum WaitKind kind = !has_descriptors ? SLEEP : duration == local.last_tick ? TICK : TIMEOUT;
  if (!duration) {
    kind = SPIN;
    duration = charge_for_spinning(POLL_COST);
  }
  sigset_t letting_ours_through;
  if (mask) {
    letting_ours_through = *mask;
    sigdelset(&letting_ours_through, WAKE_SIGNAL);
    mask = &letting_ours_through;
  }
  Wait wait = begin_wait(duration, kind);
  int ready;
  do {
    struct timespec real = real_timeout(&wait);
    ready = poll(arguments, &real, mask);
  } while (must_wait_on(&wait, ready > 0 ? 0 : ready ? errno : ETIMEDOUT));
  int64_t left = end_wait(&wait);
  if (kind != SPIN) *timeout = to_timespec(left);
  if (ready > 0) local.spun = 0;
  if (!wait.is_due) return ready;
  if (kind != SPIN) local.last_tick = duration;
  if (kind == SPIN && duration) note_spinning_paid();
  /* An interrupted call has not cleared the caller's results. */
  return ready ? poll(arguments, &(struct timespec){0}, mask) : 0;
}

static struct timespec *from_milliseconds(int milliseconds, struct timespec *result) {
  *result = to_timespec(milliseconds * INT64_C(1000000));
  return milliseconds < 0 ? NULL : result;
}

static struct timespec *copy_of(const struct timespec *timeout, struct timespec *copy) {
  if (timeout) *copy = *timeout;
  return timeout ? copy : NULL;
}

typedef struct {
  struct pollfd *files;
  nfds_t count;
} PollArguments;

static int real_poll(void *arguments, const struct timespec *timeout, const sigset_t *mask) {
  PollArguments *given = arguments;
  return NEXT(ppoll)(given->files, given->count, timeout, mask);
}

EXPORT int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask) {
  struct timespec copy;
  return wait_for_descriptors(real_poll, &(PollArguments){files, count}, count,
                              copy_of(timeout, &copy), mask);
}

EXPORT int poll(struct pollfd *files, nfds_t count, int milliseconds) {
  struct timespec timeout;
  return ppoll(files, count, from_milliseconds(milliseconds, &timeout), NULL);
}

/* Code that was built with _FORTIFY_SOURCE calls this one for poll. */
EXPORT int __poll_chk(struct pollfd *files, nfds_t count, int milliseconds, size_t room) {
  if (room / sizeof *files < count) abort();
  return poll(files, count, milliseconds);
}

EXPORT int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
                       const sigset_t *mask, size_t room) {
  if (room / sizeof *files < count) abort();
  return ppoll(files, count, timeout, mask);
}

typedef struct {
  int count;
  fd_set *sets[3];
  char *originals; /* Each call overwrites the sets. */
  size_t size;
} SelectArguments;

static int real_select(void *arguments, const struct timespec *timeout, const sigset_t *mask) {
  SelectArguments *given = arguments;
  for (size_t set = 0; set < 3; set++)
    if (given->sets[set])
      NEXT(memmove)(given->sets[set], given->originals + set * given->size, given->size);
  return NEXT(pselect)(given->count, given->sets[0], given->sets[1], given->sets[2], timeout, mask);
}

static int select_for(int count, fd_set *readers, fd_set *writers, fd_set *failing,
                      struct timespec *timeout, const sigset_t *mask) {
  if (!timeout || count < 0 || count > FD_SETSIZE)
    return NEXT(pselect)(count, readers, writers, failing, timeout, mask);
  char originals[3 * sizeof(fd_set)];
  size_t size = (size_t)(count + NFDBITS - 1) / NFDBITS * sizeof(fd_mask);
  SelectArguments arguments = {count, {readers, writers, failing}, originals, size};
  for (size_t set = 0; set < 3; set++)
    if (arguments.sets[set]) NEXT(memmove)(originals + set * size, arguments.sets[set], size);
  return wait_for_descriptors(real_select, &arguments, count, timeout, mask);
}

EXPORT int pselect(int count, fd_set *readers, fd_set *writers, fd_set *failing,
                   const struct timespec *timeout, const sigset_t *mask) {
  struct timespec copy;
  return select_for(count, readers, writers, failing, copy_of(timeout, &copy), mask);
}

EXPORT int select(int count, fd_set *readers, fd_set *writers, fd_set *failing,
                  struct timeval *timeout) {
  if (!table || !timeout || timeout->tv_sec < 0 || timeout->tv_usec < 0)
    return NEXT(select)(count, readers, writers, failing, timeout);
  struct timespec left = {timeout->tv_sec + timeout->tv_usec / 1000000,
                          timeout->tv_usec % 1000000 * 1000};
  int ready = select_for(count, readers, writers, failing, &left, NULL);
  *timeout = (struct timeval){left.tv_sec, left.tv_nsec / 1000};
  return ready;
}

typedef struct {
  int file;
  struct epoll_event *events;
  int most;
} EpollArguments;

static int real_epoll(void *arguments, const struct timespec *timeout, const sigset_t *mask) {
  EpollArguments *given = arguments;
  int64_t milliseconds = timeout ? (to_nanoseconds(timeout) + 999999) / 1000000 : -1;
  return NEXT(epoll_pwait)(given->file, given->events, given->most,
                           milliseconds > INT32_MAX ? INT32_MAX : (int)milliseconds, mask);
}

EXPORT int epoll_pwait2(int file, struct epoll_event *events, int most,
                        const struct timespec *timeout, const sigset_t *mask) {
  struct timespec copy;
  return wait_for_descriptors(real_epoll, &(EpollArguments){file, events, most}, true,
                              copy_of(timeout, &copy), mask);
}

EXPORT int epoll_pwait(int file, struct epoll_event *events, int most, int milliseconds,
                       const sigset_t *mask) {
  struct timespec timeout;
  return epoll_pwait2(file, events, most, from_milliseconds(milliseconds, &timeout), mask);
}

EXPORT int epoll_wait(int file, struct epoll_event *events, int most, int milliseconds) {
  return epoll_pwait(file, events, most, milliseconds, NULL);
}

EXPORT int sigtimedwait(const sigset_t *signals, siginfo_t *info, const struct timespec *timeout) {
  if (!table || !timeout || !is_valid(timeout)) return NEXT(sigtimedwait)(signals, info, timeout);
  sigset_t without_ours = *signals;
  sigdelset(&without_ours, WAKE_SIGNAL);
  Wait wait = begin_wait(to_nanoseconds(timeout), TIMEOUT);
  int signal;
  do {
    struct timespec real = real_timeout(&wait);
    signal = NEXT(sigtimedwait)(&without_ours, info, &real);
  } while (must_wait_on(&wait, signal > 0 ? 0 : errno == EAGAIN ? ETIMEDOUT : errno));
  end_wait(&wait);
  if (wait.is_due) errno = EAGAIN;
  return signal;
}

/* Alarms and timer descriptors, which the kernel would run in real time.
 *
 * A thread of ours waits for the earliest of them on the virtual clock, and then has the kernel
 * ring it at once.
 */
#include "library.h"

enum { MOST_ALARMS = 256, SIGNAL_ALARM = -1 };

typedef struct {
  bool is_set;
  int file;         /* Its descriptor, or SIGNAL_ALARM. */
  int64_t deadline; /* On the virtual clock. */
  int64_t interval;
} Alarm;

static Alarm alarms[MOST_ALARMS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_changed = PTHREAD_COND_INITIALIZER;
static bool has_thread;

/* A forked child inherits neither the thread nor an alarm. */
void forget_alarms(void) {
  for (int index = 0; has_thread && index < MOST_ALARMS; index++) alarms[index].is_set = false;
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  has_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  has_thread = false;
}

static void ring(Alarm *alarm) {
  static const struct itimerspec at_once = {.it_value = {0, 1}};
  if (alarm->file == SIGNAL_ALARM) {
    NEXT(kill)(getpid(), SIGALRM);
  } else if (!NEXT(timerfd_settime)(alarm->file, 0, &at_once, NULL)) {
    /* This thread stays awake until it has rung, or the clock would move on. */
    struct itimerspec left;
    while (!NEXT(timerfd_gettime)(alarm->file, &left) && to_nanoseconds(&left.it_value)) continue;
  }
  alarm->is_set = alarm->interval;
  alarm->deadline = virtual_time() + alarm->interval;
}

static void *ring_alarms(void *unused) {
  local.own_work = 1;
  pthread_mutex_lock(&lock);
  for (;;) {
    Alarm *first = NULL;
    for (Alarm *alarm = alarms; alarm < alarms + MOST_ALARMS; alarm++)
      if (alarm->is_set && (!first || alarm->deadline < first->deadline)) first = alarm;
    if (!first) {
      pthread_cond_wait(&has_changed, &lock);
    } else if (first->deadline <= virtual_time()) {
      ring(first);
    } else {
      struct timespec deadline = to_timespec(first->deadline);
      pthread_cond_clockwait(&has_changed, &lock, CLOCK_MONOTONIC, &deadline);
    }
  }
  return unused;
}

static Alarm *find(int file) {
  Alarm *free_one = NULL;
  for (Alarm *alarm = alarms; alarm < alarms + MOST_ALARMS; alarm++) {
    if (alarm->is_set && alarm->file == file) return alarm;
    if (!alarm->is_set && !free_one) free_one = alarm;
  }
  return free_one;
}

/* Tells what is left of an alarm, and sets it to `wanted` unless that is NULL. Returns false if
 * there is no room for it. */
static bool exchange(int file, const struct itimerspec *wanted, struct itimerspec *old) {
  sigset_t all, before; /* A signal's handler may set an alarm, and our thread is to take none. */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_mutex_lock(&lock);
  Alarm *alarm = find(file);
  if (old) *old = (struct itimerspec){0};
  if (old && alarm && alarm->is_set) {
    int64_t left = alarm->deadline - virtual_time();
    *old = (struct itimerspec){to_timespec(alarm->interval), to_timespec(left > 1000 ? left : 1000)};
  }
  if (alarm && wanted) {
    int64_t delay = to_nanoseconds(&wanted->it_value);
    *alarm = (Alarm){delay, file, virtual_time() + delay, to_nanoseconds(&wanted->it_interval)};
    pthread_t thread;
    if (delay && !has_thread) has_thread = !pthread_create(&thread, NULL, ring_alarms, NULL);
    pthread_cond_signal(&has_changed);
  }
  pthread_mutex_unlock(&lock);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return alarm;
}

static const struct itimerspec DISARMED;

EXPORT int timerfd_create(clockid_t clock, int flags) {
  int file = NEXT(timerfd_create)(clock, flags);
  if (has_thread && file >= 0) exchange(file, &DISARMED, NULL); /* A closed one had its number. */
  return file;
}

EXPORT int timerfd_settime(int file, int flags, const struct itimerspec *wanted,
                           struct itimerspec *old) {
  if (!table) return NEXT(timerfd_settime)(file, flags, wanted, old);
  if (NEXT(timerfd_settime)(file, 0, &DISARMED, NULL)) return -1;
  struct itimerspec delay = *wanted;
  if (flags & TFD_TIMER_ABSTIME && to_nanoseconds(&wanted->it_value)) {
    int64_t left = time_until(clock_of(&wanted->it_value), &wanted->it_value);
    delay.it_value = to_timespec(left > 0 ? left : 1);
  }
  /* One that is due already, as when a loop wakes itself, is the kernel's. */
  bool is_due = to_nanoseconds(&delay.it_value) == 1 && !to_nanoseconds(&delay.it_interval);
  if (exchange(file, is_due ? &DISARMED : &delay, old) && !is_due) return 0;
  return NEXT(timerfd_settime)(file, 0, &delay, NULL);
}

EXPORT int timerfd_gettime(int file, struct itimerspec *left) {
  int result = NEXT(timerfd_gettime)(file, left);
  if (!result && has_thread && !to_nanoseconds(&left->it_value)) exchange(file, NULL, left);
  return result;
}

static struct timespec from_timeval(struct timeval time) {
  return (struct timespec){time.tv_sec, time.tv_usec * 1000};
}

static struct timeval to_timeval(struct timespec time) {
  return (struct timeval){time.tv_sec, time.tv_nsec / 1000};
}

static void exchange_signal_alarm(const struct itimerspec *wanted, struct itimerval *old) {
  struct itimerspec left;
  exchange(SIGNAL_ALARM, wanted, &left);
  if (old) *old = (struct itimerval){to_timeval(left.it_interval), to_timeval(left.it_value)};
}

EXPORT int setitimer(__itimer_which_t which, const struct itimerval *wanted, struct itimerval *old) {
  bool is_ours = table && which == ITIMER_REAL && wanted && wanted->it_value.tv_sec >= 0 &&
                 wanted->it_value.tv_usec >= 0;
  if (!is_ours) return NEXT(setitimer)(which, wanted, old);
  struct itimerspec delay = {from_timeval(wanted->it_interval), from_timeval(wanted->it_value)};
  exchange_signal_alarm(&delay, old);
  return 0;
}

EXPORT int getitimer(__itimer_which_t which, struct itimerval *left) {
  if (!table || which != ITIMER_REAL) return NEXT(getitimer)(which, left);
  exchange_signal_alarm(NULL, left);
  return 0;
}

EXPORT unsigned alarm(unsigned seconds) {
  struct itimerval wanted = {.it_value = {seconds, 0}}, old;
  setitimer(ITIMER_REAL, &wanted, &old);
  return (unsigned)old.it_value.tv_sec + (old.it_value.tv_usec > 0);
}

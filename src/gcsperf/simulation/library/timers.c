/* How a timed wait follows the virtual clock.
 *
 * The thread writes its deadline into its row, and blocks in the real call with a far deadline.
 * When the virtual clock reaches the deadline, the store marks the row and sends WAKE_SIGNAL, which
 * interrupts the call. Between blocks the real call gets the real deadline. Every wait has this
 * form:
 *
 *   Wait wait = begin_wait(duration, kind);
 *   do error = real_call(real_deadline(&wait));
 *   while (must_wait_on(&wait, error));
 *   end_wait(&wait);
 */
#include "library.h"

#define LONGEST_TIMER (100000000 * SECOND) /* A longer timeout means none. */
#define LONGEST_PARK (30 * SECOND)         /* After this long, a thread looks at the table again. */
#define FREE_SPINNING (SECOND / 100)
#define SPIN_STEP (SECOND / 1000)

/* glibc calls the kernel again when a signal interrupts a condition or a mutex. It then reads the
 * deadline anew, and finds that it has passed. */
static void on_wake_signal(int signal) {
  (void)signal;
  local.was_woken = true;
  local.wake_by = (struct timespec){0};
}

void install_wake_handler(void) {
  /* On the stack it would be filled in by memcpy, and count as the program's copying. */
  static const struct sigaction action = {.sa_handler = on_wake_signal,
                                          .sa_flags = SA_RESTART | SA_ONSTACK};
  sigaction(WAKE_SIGNAL, &action, NULL);
}

/* Blocks or unblocks WAKE_SIGNAL. Returns whether it was blocked. */
static bool mask_wake_signal(int how) {
  sigset_t ours, before;
  sigemptyset(&ours);
  sigaddset(&ours, WAKE_SIGNAL);
  pthread_sigmask(how, &ours, &before);
  return sigismember(&before, WAKE_SIGNAL);
}

Wait begin_wait(int64_t duration, enum WaitKind kind) {
  /* In whole microseconds, so that the lead of the readings does not reach modelled time. */
  Wait wait = {.duration = duration > 0 ? (duration + 999) / 1000 * 1000 : 0};
  if (wait.duration && kind != SPIN) local.spun = 0;
  local.last_tick = 0;
  if (wait.duration && wait.duration < LONGEST_TIMER) wait.row = thread_row();
  wait.deadline = wait.duration + (wait.row ? virtual_time() : real_time(CLOCK_MONOTONIC));
  if (!wait.row) return wait;
  install_wake_handler(); /* The program may have reset every handler, or blocked every signal. */
  wait.was_signal_blocked = mask_wake_signal(SIG_UNBLOCK);
  wait.outer = wait.row->timer;
  wait.row->is_python = is_python_thread();
  wait.row->timer = (Timer){NOT_WAITING, wait.deadline, wait.duration, table->last_span};
  __atomic_store_n(&wait.row->timer.kind, kind, __ATOMIC_SEQ_CST);
  return wait;
}

/* Returns the time left, on whichever clock the wait follows. */
static int64_t time_left(Wait *wait) {
  if (wait->row != local.row) wait->row = NULL; /* A signal's handler has forked. */
  if (!wait->row) return wait->deadline - real_time(CLOCK_MONOTONIC);
  if (__atomic_load_n(&wait->row->timer.kind, __ATOMIC_ACQUIRE) == RUNG) return 0;
  /* The store may move the deadline. While its clock runs, only it says when that has come. */
  int64_t left = wait->row->timer.deadline - virtual_time();
  return table->is_running && left <= 0 ? 1 : left;
}

const struct timespec *real_deadline(Wait *wait) {
  do {
    local.was_woken = false;
    int64_t left = time_left(wait);
    if (left > 0 && wait->row && table->is_running) left = LONGEST_PARK;
    local.wake_by = to_timespec(real_time(CLOCK_MONOTONIC) + (left > 0 ? left : 0));
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
  } while (local.was_woken);
  return &local.wake_by;
}

struct timespec real_timeout(Wait *wait) {
  int64_t left = to_nanoseconds(real_deadline(wait)) - real_time(CLOCK_MONOTONIC);
  return to_timespec(left > 0 ? left : 0);
}

/* `error` says how the real call ended: 0 if the thing that was waited for has happened. */
bool must_wait_on(Wait *wait, int error) {
  if (error != ETIMEDOUT && !(error == EINTR && local.was_woken)) return false;
  wait->is_due = time_left(wait) <= 0;
  return !wait->is_due;
}

/* Returns the time that was left. It leaves errno as it is. */
int64_t end_wait(Wait *wait) {
  int64_t left = wait->is_due ? 0 : time_left(wait);
  local.was_woken = false; /* Or a wait that this one has interrupted would miss its EINTR. */
  if (wait->row) {
    wait->row->timer = wait->outer;
    if (wait->was_signal_blocked) mask_wake_signal(SIG_BLOCK);
  }
  return left > 0 ? left : 0;
}

/* A thread that only polls or reads the clock never sleeps, and so would stop the clock for ever.
 * Each such call has a cost. Returns the time to wait, once the calls at one instant add up. */
int64_t charge_for_spinning(int64_t cost) {
  if (!table || !table->is_running || local.own_work) return 0;
  if (local.instant != table->now) local.spun = 0;
  local.instant = table->now;
  local.spun += cost;
  /* A loop that polls and reads the clock is to wait in its poll, where an event can end that. */
  return local.spun >= FREE_SPINNING + (cost == READING_COST ? 2 : 1) * SPIN_STEP
             ? local.spun - FREE_SPINNING
             : 0;
}

void note_spinning_paid(void) {
  local.instant = table->now;
  local.spun = FREE_SPINNING;
}

/* `is_python` says that Python code spins, and so may be waiting for the time to pass. */
void sleep_off_spinning(int64_t duration, bool is_python) {
  int saved_errno = errno, cancelling, error;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling); /* Reading a clock cancels nothing. */
  local.spun = 0;
  Wait wait = begin_wait(duration < 2 * SPIN_STEP ? duration : 2 * SPIN_STEP, SPIN);
  if (wait.row) wait.row->is_python = is_python;
  do error = NEXT(clock_nanosleep)(CLOCK_MONOTONIC, TIMER_ABSTIME, real_deadline(&wait), NULL);
  while (must_wait_on(&wait, error ? error : ETIMEDOUT));
  end_wait(&wait);
  note_spinning_paid();
  pthread_setcancelstate(cancelling, NULL);
  errno = saved_errno;
}

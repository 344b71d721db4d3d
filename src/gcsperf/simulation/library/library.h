/* The library that gcsperf preloads into a program under test.
 *
 * It puts the program's clocks and timed waits on the store's virtual clock, and counts what the
 * program allocates, copies, syncs and interprets. It decides nothing: it writes into a table that
 * it shares with the store, whose Python code does the deciding. Until a process has been given a
 * table, every function here only calls the one that it replaces.
 */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define SECOND INT64_C(1000000000)
#define WAKE_SIGNAL (SIGRTMAX - 2)

/* The shared table. gcsperf_hooks/table.py describes the same layout, and says what each field
 * means. Times are nanoseconds on the scale of CLOCK_MONOTONIC. */
enum { ROWS = 65536, CLOCKS = 12 };
enum WaitKind { NOT_WAITING, TIMEOUT, SLEEP, TICK, SPIN, RUNG };

typedef struct {
  int64_t kind, deadline, duration, cause;
} Timer;

typedef struct {
  int64_t id, process, is_python;
  Timer timer;
  int64_t allocated, copied, syncs, padding[6];
} Thread;

typedef struct {
  int64_t id, parent, rank, ranks, born, ended, memory_at_birth, peak_memory, cpu_at_end;
  int64_t own_cpu, import_cpu, answering_thread, asked_server_at, asked_port, signalled, died_of;
  int64_t has_used_grpc, is_forked_after_grpc;
} Process;

typedef struct {
  int64_t stamp, virtual, is_running;
} Moment;

typedef struct {
  int64_t real, virtual;
} FileTime;

typedef struct {
  int64_t is_running, now, offset, lead, wall_lead, last_span, threads_used, processes_used;
  int64_t random_seed, random_draws, question, answered, origins[CLOCKS];
  int64_t is_traced, is_counting, has_accelerator, has_outside_server, store_port, other_port;
  int64_t processor_khz, moments_used, first_stamp;
  Thread threads[ROWS];
  Process processes[ROWS];
  int32_t connected_by[ROWS], listened_to_by[ROWS];
  Moment moments[ROWS];
  FileTime file_times[ROWS];
} Table;

/* What a thread keeps to itself. */
typedef struct {
  Thread *row;
  bool has_ended;
  int own_work;      /* How many marks deep it is in work that gcsperf does for itself. */
  int64_t moved;     /* The bytes that it has allocated and copied. */
  int64_t instant;   /* The modelled time at which it last read a clock or polled. */
  int64_t spun;      /* What its calls at that instant would have cost. */
  int64_t lead;      /* The table's two leads at its last reading of a clock. */
  int64_t wall_lead;
  int64_t last_tick; /* The timeout that it last sat out, if it has read no clock since. */
  volatile sig_atomic_t was_woken;
  struct timespec wake_by; /* The real deadline of the call that it is blocked in. */
} Local;

extern Table *table;
extern Process *this_process;
extern __thread Local local __attribute__((tls_model("initial-exec")));

/* The functions that ours call: the C library's, or those of a library that the user preloads. */
#define REPLACED(X)                                                                              \
  X(malloc) X(calloc) X(realloc) X(memmove) X(posix_memalign) X(aligned_alloc) X(memalign)       \
  X(fsync) X(fdatasync) X(getrandom) X(syscall) X(clock_gettime) X(clock_nanosleep) X(ppoll)     \
  X(select) X(pselect) X(epoll_pwait) X(sem_clockwait) X(pthread_cond_clockwait) X(pthread_mutex_clocklock) \
  X(sigtimedwait) X(sched_yield) X(timerfd_settime) X(connect) X(listen) X(kill) X(_exit) \
  X(timerfd_create) X(timerfd_gettime) X(setitimer) X(getitimer) X(pthread_rwlock_clockrdlock)   \
  X(pthread_rwlock_clockwrlock) X(pthread_timedjoin_np) X(openat) X(utimensat) X(futimens)       \
  X(execve) X(execvpe) X(posix_spawn) X(posix_spawnp) X(wait4)

#define FIELD(name) __typeof__(name) *name;
extern struct Next {
  REPLACED(FIELD)
} next;
#undef FIELD

void find_next_functions(void);
/* Another library's constructor may call a function of ours before our constructor has run. */
#define NEXT(name) (next.name ? next.name : (find_next_functions(), next.name))

/* process.c */
bool is_python_thread(void);
Process *find_process(pid_t id);

/* children.c */
void remember_the_variables(const char *table_path);
void hide_added_variables(void);

/* files.c */
extern bool has_accelerator;

/* alarms.c */
void forget_alarms(void);

Thread *claim_thread_row(void);
static inline Thread *thread_row(void) { return local.row ? local.row : claim_thread_row(); }

/* clock.c */
static inline int64_t to_nanoseconds(const struct timespec *time) {
  const int64_t most = INT64_MAX / SECOND / 2;
  return time->tv_sec > most ? most * SECOND : time->tv_sec * SECOND + time->tv_nsec;
}
static inline struct timespec to_timespec(int64_t time) {
  return (struct timespec){time / SECOND, time % SECOND};
}
/* Returns the clock of a deadline that comes without one. No machine has been up for 30 years. */
static inline clockid_t clock_of(const struct timespec *deadline) {
  return deadline->tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}
int64_t real_time(clockid_t clock);
int64_t virtual_time(void);
int64_t time_until(clockid_t clock, const struct timespec *deadline);
bool is_virtual(clockid_t clock);

/* timers.c */
enum { READING_COST = 1000, POLL_COST = 10000 };
typedef struct {
  Thread *row; /* NULL if the wait is a real one. */
  Timer outer; /* That of a wait which a signal's handler has interrupted. */
  int64_t deadline, duration;
  bool was_signal_blocked, is_due;
} Wait;
void install_wake_handler(void);
Wait begin_wait(int64_t duration, enum WaitKind kind);
const struct timespec *real_deadline(Wait *wait);
struct timespec real_timeout(Wait *wait);
bool must_wait_on(Wait *wait, int error);
int64_t end_wait(Wait *wait);
int64_t charge_for_spinning(int64_t cost);
void note_spinning_paid(void);
void sleep_off_spinning(int64_t duration, bool is_python);

/* locks.c */
void find_the_gil(void);
extern int threads_waiting_for_the_gil;

/* counting.c */
EXPORT void gcsperf_own_work(int step);
bool is_seeded(unsigned flags);

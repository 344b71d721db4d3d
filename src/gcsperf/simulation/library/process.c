/* Gives each process and thread its row in the table, and notes their ports and their end. */
#include "library.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/mman.h>

Table *table;
Process *this_process;
__thread Local local;
struct Next next;

static pthread_key_t thread_end;

extern void *PyGILState_GetThisThreadState(void) __attribute__((weak));

void find_next_functions(void) {
  static bool is_finding;
  if (is_finding) return; /* An older dlsym calls calloc, and copes with getting nothing. */
  is_finding = true;
#define FIND(name) next.name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);
  REPLACED(FIND)
  is_finding = false;
}

/* Returns the anonymous and shared bytes that a process holds: at its peak, or now. */
static int64_t memory_of(pid_t process, bool at_peak) {
  /* This runs after a fork and in signal handlers, where snprintf may not. */
  char path[32] = "/proc/", text[4096];
  char *end = path + strlen(path);
  for (int unit = 1000000000; unit; unit /= 10)
    if (process >= unit) *end++ = (char)('0' + process / unit % 10);
  strcpy(end, "/status");
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  text[size > 0 ? size : 0] = 0;
  const char *all = strstr(text, at_peak ? "VmHWM:" : "VmRSS:"), *files = strstr(text, "RssFile:");
  return all && files ? (atoll(strchr(all, ':') + 1) - atoll(strchr(files, ':') + 1)) * 1024 : 0;
}

EXPORT int64_t gcsperf_memory(void) { return memory_of(getpid(), false); }

Process *find_process(pid_t id) {
  for (int64_t row = table->processes_used - 1; row >= 0 && row >= table->processes_used - ROWS; row--) {
    Process *process = &table->processes[row % ROWS];
    if (process->id == id) return process->ended ? NULL : process;
  }
  return NULL;
}

static void release_thread_row(void *row) {
  Thread *thread = row;
  thread->timer = (Timer){0};
  __atomic_store_n(&thread->id, 0, __ATOMIC_RELEASE);
}

static void release_threads_of(pid_t process) {
  for (int64_t row = 0; row < table->threads_used && row < ROWS; row++)
    if (table->threads[row].process == process && table->threads[row].id)
      release_thread_row(&table->threads[row]);
}

static void on_thread_end(void *row) {
  local.has_ended = true;
  local.row = NULL;
  release_thread_row(row);
}

static bool take(Thread *thread, int64_t from) {
  return __atomic_compare_exchange_n(&thread->id, &from, gettid(), false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

/* Returns a row for the calling thread, or NULL if it can have none. A row's counts are never
 * reset, so they outlast the thread. */
Thread *claim_thread_row(void) {
  if (!table || local.has_ended) return NULL;
  Thread *found = NULL;
  int saved_errno = errno;
  for (int64_t row = 0; row < ROWS && !found; row++) {
    for (int64_t used = table->threads_used; used <= row;)
      if (__atomic_compare_exchange_n(&table->threads_used, &used, row + 1, false, __ATOMIC_SEQ_CST,
                                      __ATOMIC_SEQ_CST))
        break;
    if (!table->threads[row].id && take(&table->threads[row], 0)) found = &table->threads[row];
  }
  for (int64_t row = 0; row < ROWS && !found; row++) { /* A killed process has released none. */
    Thread *thread = &table->threads[row];
    int64_t id = thread->id;
    if (tgkill((pid_t)thread->process, (pid_t)id, 0) && take(thread, id)) found = thread;
  }
  errno = saved_errno;
  local.row = found;
  local.has_ended = !found;
  if (found) {
    found->process = getpid();
    found->timer = (Timer){0};
    pthread_setspecific(thread_end, found);
  }
  return found;
}

bool is_python_thread(void) {
  return PyGILState_GetThisThreadState && PyGILState_GetThisThreadState();
}

/* Gives this process a row. After exec it keeps the one that it had. */
static void add_process(bool was_forked) {
  Process *process = was_forked ? NULL : find_process(getpid());
  if (process) {
    release_threads_of(getpid());
    process->answering_thread = process->asked_server_at = process->is_forked_after_grpc = 0;
  } else {
    const Process *parent = find_process(getppid());
    Process born = {.id = getpid(), .parent = getppid(), .born = real_time(CLOCK_MONOTONIC)};
    born.rank = parent ? parent->rank : 0;
    born.ranks = parent ? parent->ranks : 1;
    born.is_forked_after_grpc = was_forked && parent && parent->has_used_grpc;
    process = &table->processes[__atomic_fetch_add(&table->processes_used, 1, __ATOMIC_SEQ_CST) % ROWS];
    *process = born;
  }
  process->memory_at_birth = memory_of(getpid(), false);
  this_process = process;
}

static void after_fork(void) {
  if (!table) return;
  pthread_setspecific(thread_end, NULL);
  local = (Local){.own_work = 1};
  threads_waiting_for_the_gil = 0;
  forget_alarms();
  add_process(true);
  local.own_work = 0;
}

/* Maps the table at that path. Returns 0, or else errno. */
EXPORT int gcsperf_attach(const char *path) {
  if (table) return 0;
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return errno;
  void *memory = mmap(NULL, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  int error = memory == MAP_FAILED ? errno : 0;
  close(file);
  if (error) return error;
  table = memory;
  if (has_accelerator) table->has_accelerator = 1;
  remember_the_variables(path);
  add_process(false);
  return 0;
}

/* Returns this process's row, or -1 if it has no table. */
EXPORT int64_t gcsperf_process_row(void) { return table ? this_process - table->processes : -1; }

__attribute__((constructor)) static void on_load(void) {
  find_next_functions();
  find_the_gil();
  install_wake_handler();
  pthread_key_create(&thread_end, on_thread_end);
  pthread_atfork(NULL, NULL, after_fork);
  const char *path = getenv("_GCSPERF_TABLE");
  if (path) gcsperf_attach(path); /* It is gone if the program has outlived its trial. */
  hide_added_variables();
}

/* Linux forgets a process's peak memory and CPU time when the process ends. */
static void note_usage(Process *process) {
  clockid_t clock;
  int64_t peak = memory_of((pid_t)process->id, true);
  if (peak) process->peak_memory = peak;
  if (peak && !clock_getcpuclockid((pid_t)process->id, &clock))
    process->cpu_at_end = real_time(clock);
}

__attribute__((destructor)) static void on_end(void) {
  if (!table || this_process->id != getpid()) return; /* A child of vfork shares our memory. */
  note_usage(this_process);
  this_process->ended = real_time(CLOCK_MONOTONIC);
}

EXPORT void _exit(int status) {
  on_end();
  NEXT(_exit)(status);
  __builtin_unreachable();
}

/* A pool ends its workers with a signal, which leaves them no time to note anything. */
EXPORT int kill(pid_t id, int signal) {
  Process *process = table && id > 0 && signal ? find_process(id) : NULL;
  if (process) note_usage(process);
  if (process && (signal == SIGTERM || signal == SIGKILL))
    process->signalled = real_time(CLOCK_MONOTONIC);
  return NEXT(kill)(id, signal);
}

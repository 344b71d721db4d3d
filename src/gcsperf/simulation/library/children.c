/* Keeps a child on the virtual clock though it gets an environment of its own, and notes its death. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

static char preload[PATH_MAX + 32], table_variable[PATH_MAX + 32];
static char marker[] = "_GCSPERF_ADDED=1";

void remember_the_variables(const char *table_path) {
  Dl_info library;
  if (!dladdr(&table, &library)) return;
  snprintf(preload, sizeof preload, "LD_PRELOAD=%s", library.dli_fname);
  snprintf(table_variable, sizeof table_variable, "_GCSPERF_TABLE=%s", table_path);
}

/* Leaves a child the environment that its parent meant it to have. */
void hide_added_variables(void) {
  if (!getenv("_GCSPERF_ADDED")) return;
  unsetenv("_GCSPERF_ADDED");
  unsetenv("_GCSPERF_TABLE");
  unsetenv("LD_PRELOAD");
}

static size_t length_of(char *const *variables) {
  size_t length = 0;
  while (variables && variables[length]) length++;
  return length;
}

/* Returns the variables with ours added in `room`, if they lack both. A program that drops or
 * changes LD_PRELOAD alone means to. This may run after vfork, and so allocates nothing. */
static char *const *with_ours(char *const *variables, char **room) {
  size_t length = length_of(variables);
  if (!*preload) return variables;
  for (size_t index = 0; index < length; index++) {
    const char *each = room[index] = variables[index];
    if (!strncmp(each, "LD_PRELOAD=", 11) || !strncmp(each, "_GCSPERF_TABLE=", 15)) return variables;
  }
  room[length] = preload;
  room[length + 1] = table_variable;
  room[length + 2] = marker;
  room[length + 3] = NULL;
  return room;
}

EXPORT int execve(const char *path, char *const arguments[], char *const variables[]) {
  char *room[length_of(variables) + 4];
  return NEXT(execve)(path, arguments, with_ours(variables, room));
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const variables[]) {
  char *room[length_of(variables) + 4];
  return NEXT(execvpe)(name, arguments, with_ours(variables, room));
}

EXPORT int execv(const char *path, char *const arguments[]) { return execve(path, arguments, environ); }

EXPORT int execvp(const char *name, char *const arguments[]) { return execvpe(name, arguments, environ); }

EXPORT int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const variables[]) {
  char *room[length_of(variables) + 4];
  return NEXT(posix_spawn)(child, path, actions, attributes, arguments, with_ours(variables, room));
}

EXPORT int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const variables[]) {
  char *room[length_of(variables) + 4];
  return NEXT(posix_spawnp)(child, name, actions, attributes, arguments, with_ours(variables, room));
}

EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
  int own = 0;
  pid_t child = NEXT(wait4)(wanted, &own, options, usage);
  if (child > 0 && status) *status = own;
  Process *process = table && child > 0 && WIFSIGNALED(own) ? find_process(child) : NULL;
  if (process) process->died_of = WTERMSIG(own);
  return child;
}

EXPORT pid_t wait(int *status) { return wait4(-1, status, 0, NULL); }

EXPORT pid_t waitpid(pid_t wanted, int *status, int options) { return wait4(wanted, status, options, NULL); }

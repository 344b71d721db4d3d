/* Counts the bytecodes that each Python function executes, and samples where CPU time goes.
 *
 * Python calls in here before each instruction, which a function written in Python would make far
 * too slow. gcsperf_hooks/computing.py sets this up, and says what each instruction weighs.
 */
#include "library.h"

typedef struct PyObject PyObject;
#define FROM_PYTHON extern __attribute__((weak))
FROM_PYTHON PyObject _Py_NoneStruct, _Py_TrueStruct, _Py_FalseStruct;
FROM_PYTHON PyObject *PyFrame_GetCode(PyObject *frame);
FROM_PYTHON int PyFrame_GetLasti(PyObject *frame);
FROM_PYTHON int PyObject_SetAttr(PyObject *object, PyObject *name, PyObject *value);
FROM_PYTHON PyObject *PyUnicode_InternFromString(const char *text);
FROM_PYTHON long PyLong_AsLong(PyObject *number);
FROM_PYTHON void Py_IncRef(PyObject *object);
FROM_PYTHON void Py_DecRef(PyObject *object);
enum { TRACE_CALL = 0, TRACE_OPCODE = 7 };

typedef struct {
  PyObject *code;
  int64_t *count;               /* NULL if the function is not to be counted. */
  const unsigned char *weights; /* One for each instruction, of two bytes. */
} Function;

/* A step that takes this much CPU time, or moves this many bytes, is sampled as soon as it ends. */
enum { FUNCTIONS = 1 << 18, SAMPLED_CPU = 200000, SAMPLED_BYTES = 1 << 18 };

static Function functions[FUNCTIONS];
static size_t functions_known;
static void (*on_new_function)(PyObject *code, Function *function);
static void (*on_sample)(Function *function, long offset, int64_t cpu, int64_t moved);
static int generation;

static __thread struct {
  PyObject *frame; /* The frame that `of_frame` runs in, while no call has begun or ended. */
  Function *function, *of_frame;
  long offset;
  int generation, frames_generation;
  int64_t tick, cpu, moved;
} last __attribute__((tls_model("initial-exec")));

/* Sets the two callbacks, of which the second may be NULL, and starts the sampling of every thread afresh. */
EXPORT void gcsperf_prepare_counting(__typeof__(on_new_function) for_new,
                                     __typeof__(on_sample) for_sample) {
  on_new_function = for_new;
  on_sample = for_sample;
  generation++;
}

/* Forgets the functions, whose counts a forked child must keep apart from its parent's. */
EXPORT void gcsperf_forget_functions(void) {
  for (size_t index = 0; functions_known && index < FUNCTIONS; index++)
    if (functions[index].code) functions[index] = (Function){0};
  functions_known = 0;
}

static Function *function_of(PyObject *code) {
  static Function uncounted;
  size_t index = ((uintptr_t)code >> 4) * 0x9e3779b97f4a7c15 >> 46;
  while (functions[index].code && functions[index].code != code) index = (index + 1) % FUNCTIONS;
  Function *function = &functions[index];
  if (!function->code) {
    if (functions_known > FUNCTIONS / 2) return &uncounted;
    functions_known++;
    function->code = code;
    Py_IncRef(code); /* Or another function could get its address. */
    local.own_work++;
    on_new_function(code, function);
    local.own_work--;
  }
  return function;
}

/* Charges the instruction that has just ended with what the thread has used since its last sample. */
static void sample(int64_t tick) {
  int64_t cpu = real_time(CLOCK_THREAD_CPUTIME_ID), moved = local.moved - last.moved;
  last.tick = tick;
  if (last.generation == generation) {
    if (cpu - last.cpu < SAMPLED_CPU && moved < SAMPLED_BYTES) return;
    local.own_work++;
    on_sample(last.function, last.offset, cpu - last.cpu, moved > 0 ? moved : 0);
    local.own_work--;
    cpu = real_time(CLOCK_THREAD_CPUTIME_ID);
  }
  last.generation = generation;
  last.cpu = cpu;
  last.moved = local.moved;
}

static inline void count(Function *function, long offset) {
  if (!function->count) return;
  *function->count += function->weights[offset / 2];
  if (!on_sample) return;
  int64_t tick = real_time(CLOCK_MONOTONIC_COARSE);
  if (tick != last.tick || local.moved - last.moved >= SAMPLED_BYTES || last.generation != generation)
    sample(tick);
  last.function = function;
  last.offset = offset;
}

/* Asks for an event before each of a frame's instructions, and for none at each of its lines. */
static int trace_instructions_of(PyObject *frame) {
  static PyObject *opcodes, *lines;
  if (!opcodes) {
    opcodes = PyUnicode_InternFromString("f_trace_opcodes");
    lines = PyUnicode_InternFromString("f_trace_lines");
  }
  return PyObject_SetAttr(frame, opcodes, &_Py_TrueStruct) |
         PyObject_SetAttr(frame, lines, &_Py_FalseStruct);
}

/* The trace function, for Python 3.11. */
EXPORT int gcsperf_trace(PyObject *unused, PyObject *frame, int event, PyObject *argument) {
  (void)unused, (void)argument;
  if (event != TRACE_OPCODE) {
    last.frame = NULL;
    return event == TRACE_CALL ? trace_instructions_of(frame) : 0;
  }
  if (local.own_work) return 0;
  if (frame != last.frame || last.frames_generation != generation) {
    PyObject *code = PyFrame_GetCode(frame);
    Py_DecRef(code); /* The frame holds it. */
    last.of_frame = function_of(code);
    last.frame = frame;
    last.frames_generation = generation;
  }
  count(last.of_frame, PyFrame_GetLasti(frame));
  return 0;
}

/* The callback of sys.monitoring's INSTRUCTION, for Python 3.12 and later. */
EXPORT PyObject *gcsperf_on_instruction(PyObject *unused, PyObject *const *arguments, ssize_t size) {
  (void)unused, (void)size;
  if (!local.own_work) count(function_of(arguments[0]), PyLong_AsLong(arguments[1]));
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

/* The program's life around main: start-up, calling main or the harness, and exit. */
#include "core.h"
#include "detect/exits.h"
#include "detect/memory/shadow.h"
#include "explore/explore.h"
#include "os/os.h"
#include "os/text.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHARED_VARIABLE "MUZZ_SHARED="

int __real_main(int argc, char **argv, char **envp) __attribute__((weak));
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) __attribute__((weak));
int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));
extern char __libc_single_threaded __attribute__((weak));
extern void (*const __fini_array_start[])(void), (*const __fini_array_end[])(void);

struct muzz_shared *muzz_shared;
bool muzz_scheduling;
bool muzz_starting = true;

static int argument_count;
static char **arguments;
static struct muzz_thread *exiting_thread;
/* Of that thread, when it called exit. What lies below is not the program's any more. */
static uintptr_t exit_stack_pointer;
static int (*test_one_input)(const uint8_t *data, size_t size);
/* A main that has called LLVMFuzzerRunDriver still has its variables on the stack, which the reset
 * leaves alone. So they are copied here, and put back before each run. */
static struct {
  char *start, *end, *copy;
} main_frames;

void *muzz_replaced(const char *name) {
  void *function = NULL;
  /* The arena serves one thread at a time. Scheduling is paused while a stack is unwound. */
  bool alone =
      muzz_shared && muzz_shared->setup.threading != MUZZ_THREADING_KERNEL && !muzz_os_forked;
  bool takes_arena = alone && !muzz_allocating_for_us;
  if (takes_arena) muzz_allocating_for_us = true;
#ifdef MUZZ_SANITIZED
  char interceptor[96] = "__interceptor_";
  size_t length = 0;
  while (name[length]) length++;
  muzz_copy(interceptor + sizeof "__interceptor_" - 1, name, length);
  function = dlsym(RTLD_DEFAULT, interceptor);
#endif
  /* Without a version, an old glibc gives the condition variables of before 2003. */
  if (!function) function = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  if (!function) function = dlsym(RTLD_NEXT, name);
  if (takes_arena) muzz_allocating_for_us = false;
  return function;
}

static void attach(char **environment) {
  const char *digits = NULL;
  /* The variable is taken out, as neither the program nor its children have any use for it. */
  for (; *environment; environment++) {
    if (!digits) digits = os_skip(*environment, SHARED_VARIABLE);
    if (digits) environment[0] = environment[1];
  }
  if (!digits) muzz_fail("This is one of muzz's own variants of a program. Run it through muzz.");
  long file = os_number(&digits, 10);
  long block = muzz_map(0, sizeof *muzz_shared, MAP_SHARED, (int)file);
  if (block < 0) muzz_fail("muzz could not share memory with the program");
  muzz_syscall(SYS_close, file);
  muzz_shared = (struct muzz_shared *)block;
  if (muzz_shared->setup.protocol != MUZZ_PROTOCOL)
    muzz_fail("This variant was made by another version of muzz.");
}

static void move_descriptor(long from, int to, int flags) {
  if (muzz_syscall(SYS_dup3, from, to, flags) < 0)
    muzz_fail("muzz needs 1,024 file descriptors: raise `ulimit -n`");
  muzz_syscall(SYS_close, from);
}

static void take_descriptors(void) {
  const struct muzz_setup *setup = &muzz_shared->setup;
  for (int i = 0; !setup->direct && i <= MUZZ_REPORT_FD - MUZZ_FIRST_FD; i++)
    move_descriptor(setup->descriptors[i], MUZZ_FIRST_FD + i, O_CLOEXEC);
  move_descriptor(muzz_syscall(SYS_memfd_create, "input", 0), STDIN_FILENO, 0);
}

/* Runs before any constructor, the libraries' included. */
static void start(int argc, char **argv, char **environment) {
  (void)argc, (void)argv;
  attach(environment);
  take_descriptors();
  muzz_prepare_runs();
  muzz_adopt_main_thread();
  muzz_prepare_contexts();
  /* libstdc++ skips its atomics while this is set, and every variant must take the same steps. */
  if (&__libc_single_threaded) __libc_single_threaded = 0;
  muzz_os_start();
  if (muzz_shared->setup.fork_early) muzz_fork_workers();
  muzz_scheduling = muzz_shared->setup.threading != MUZZ_THREADING_KERNEL;
  if (muzz_scheduling) {
    muzz_os_enter_thread();
    muzz_os_trap(true);
  }
}
__attribute__((section(".preinit_array"), used)) static void (*const start_entry)(int, char **,
                                                                                  char **) = start;

/* The last of the program's own exit handlers. What would follow it is the system libraries'
 * clean-up, which dirties many pages and shows nothing. */
static void finish(int status, void *unused) {
  (void)unused;
  /* The target's own child processes end in the ordinary way. */
  if (!muzz_scheduling && !muzz_starting && muzz_shared->control.worker != muzz_syscall(SYS_getpid))
    return;
  for (void (*const *entry)(void) = __fini_array_end; entry != __fini_array_start;) (*--entry)();
  if (muzz_flags & MUZZ_RUN_RECORD) fflush(NULL);
  if (muzz_scheduling) {
    MUZZ_EXPLORE(exit());
    muzz_point(MUZZ_OP_EXIT, NULL);
    /* A program that gives up with an error has no reason to join its threads first. */
    if (!status) muzz_report_leaks();
    muzz_find_lost_blocks(exit_stack_pointer ?: (uintptr_t)__builtin_frame_address(0));
  }
  muzz_end_run(MUZZ_OUTCOME_OK, status, NULL);
}

__attribute__((constructor(101))) static void register_finish(void) { on_exit(finish, NULL); }

static __typeof__(exit) *real_exit(void) { return REAL(exit); }

_Noreturn void muzz_exit(int status) {
  if (muzz_scheduling) {
    muzz_os_check_fault();
    muzz_point(MUZZ_OP_EXIT, NULL);
    while (exiting_thread && exiting_thread != muzz_current)
      muzz_block(MUZZ_OP_EXIT, NULL, MUZZ_NEVER, false);
    exiting_thread = muzz_current;
    __builtin_unwind_init(); /* pushes the registers, which may hold pointers too */
    if (!exit_stack_pointer) exit_stack_pointer = (uintptr_t)&status;
    muzz_destroy_thread_locals();
  }
  real_exit()(status);
  __builtin_unreachable();
}

void exit(int status) { muzz_exit(status); }

/* They are not on the program's heap, whose layout must be the same for every test. */
static void add_test_arguments(void) {
  const struct muzz_setup *setup = &muzz_shared->setup;
  char **all = muzz_allocate((argument_count + setup->argument_count + 1) * sizeof *all);
  muzz_copy(all, arguments, argument_count * sizeof *all);
  arguments = all;
  const char *word = setup->arguments;
  for (uint64_t i = 0; i < setup->argument_count; i++) {
    size_t size = 0;
    while (word[size++]) continue;
    muzz_copy(arguments[argument_count++] = muzz_allocate(size), word, size);
    word += size;
  }
}

static void *call_main(void *unused) {
  (void)unused;
  if (muzz_shared->setup.argument_count) add_test_arguments();
  int status = __real_main(argument_count, arguments, environ);
  __muzz_site = 0;
  exit_stack_pointer = (uintptr_t)__builtin_frame_address(0);
  if (!status) muzz_note_success();
  muzz_exit(status);
}

static void *call_harness(void *unused) {
  (void)unused;
  /* A block of exactly the input's size shows a read past its end. */
  size_t size = muzz_run->input_size;
  static uint8_t *volatile data; /* where it is no leak */
  data = malloc(size);
  memcpy(data, muzz_shared->inputs + muzz_run->input_offset, size);
  bool rejected = test_one_input(data, size) == -1;
  __muzz_site = 0;
  if (muzz_scheduling && muzz_live_count > 1) muzz_drain();
  /* A library may keep a finished thread, and join it only when the program exits. */
  if (muzz_scheduling && muzz_has_leaks()) muzz_exit(0);
  if (muzz_flags & MUZZ_RUN_RECORD) fflush(NULL);
  muzz_find_lost_blocks((uintptr_t)__builtin_frame_address(0));
  muzz_end_run(rejected ? MUZZ_OUTCOME_REJECTED : MUZZ_OUTCOME_OK, 0, NULL);
}

_Noreturn void muzz_run_program(void) {
  if (main_frames.copy)
    muzz_copy(main_frames.start, main_frames.copy, main_frames.end - main_frames.start);
  if (muzz_flags & (MUZZ_RUN_MUTATE | MUZZ_RUN_CROSS)) {
    muzz_custom_mutate(muzz_run);
    muzz_end_run(MUZZ_OUTCOME_REJECTED, 0, NULL);
  }
  muzz_report_early_error();
  muzz_call_guarded(NULL, __muzz_program.harness ? call_harness : call_main);
  __builtin_unreachable();
}

/* The originals lie on the stack, which the reset leaves alone, and programs change them. */
static char **duplicate(char *const *strings, size_t count) {
  char **copy = calloc(count + 1, sizeof *copy);
  for (size_t i = 0; i < count; i++) copy[i] = strdup(strings[i]);
  return copy;
}

/* Likewise, but not on the heap. There its size would move every later block, and the same seed
 * would give another campaign whenever an unrelated variable changed. */
static char **copy_environment(void) {
  size_t count = 0, bytes = sizeof *environ;
  for (; environ[count]; count++) bytes += sizeof *environ + os_length(environ[count]) + 1;
  char **copy = muzz_reserve(MUZZ_ENVIRONMENT_START, bytes);
  char *end = (char *)(copy + count + 1);
  for (size_t i = 0; i < count; i++) {
    size_t size = os_length(environ[i]) + 1;
    muzz_copy(copy[i] = end, environ[i], size);
    end += size;
  }
  return copy;
}

/* What libc does on first use would otherwise be done again in every run. */
static void warm_up(void) {
  static char output[BUFSIZ];
  void *frame;
  bool trapping = muzz_os_trap(false);
  backtrace(&frame, 1);
  real_exit();
  if (!stdout->_IO_buf_base) setvbuf(stdout, output, _IOLBF, sizeof output);
  muzz_load_mutator();
  muzz_os_trap(trapping);
}

static _Noreturn void end_start_up(void) {
  if (!muzz_on_fibers && muzz_thread_count > 1) muzz_fork_early();
  fflush(NULL);
  muzz_os_started();
  muzz_os_trap(false);
  muzz_starting = false;
  muzz_note_start_up();
  muzz_fork_servers();
  muzz_begin_prologue();
  if (!muzz_shared->setup.fork_early) {
    muzz_take_snapshot();
    muzz_fork_workers();
  }
  muzz_work();
}

/* As in libFuzzer, this takes over from a harness's own main, and does not return. */
int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8_t *, size_t)) {
  test_one_input = callback;
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(argc, argv);
  if (muzz_on_fibers && !muzz_current->number) {
    main_frames.start = __builtin_dwarf_cfa();
    main_frames.copy = malloc(main_frames.end - main_frames.start);
    muzz_copy(main_frames.copy, main_frames.start, main_frames.end - main_frames.start);
  }
  end_start_up();
}

int __wrap_main(int argc, char **argv) {
  /* Where one start-up serves several tests, the command line is for the constructors alone. */
  argument_count = muzz_shared->setup.generation ? 1 : argc;
  arguments = duplicate(argv, argument_count);
  environ = copy_environment();
  warm_up();
  if (__muzz_program.driver) {
    main_frames.end = __builtin_frame_address(0);
    muzz_call_guarded(NULL, call_main);
  }
  test_one_input = LLVMFuzzerTestOneInput;
  if (__muzz_program.harness && LLVMFuzzerInitialize)
    LLVMFuzzerInitialize(&argument_count, &arguments);
  end_start_up();
}

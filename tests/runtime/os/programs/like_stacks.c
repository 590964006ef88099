// Stacks of every size, and handlers on them. Every case passes on the real kernel too.
#include "cases.h"

#include <ucontext.h>

static pthread_t start_with(size_t stack_bytes, void *(*routine)(void *), long argument) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  assert(!pthread_attr_setstacksize(&attributes, stack_bytes));
  assert(!pthread_create(&thread, &attributes, routine, (void *)argument));
  return thread;
}

__attribute__((weak)) void use(void *variable) { __asm__ volatile("" : : "r"(variable) : "memory"); }

// Takes 32 bytes a level in the program's own build, and several times that when instrumented.
__attribute__((noinline)) static int descend(long levels) {
  int one = 0, other = 1;
  use(&one), use(&other);
  return levels ? descend(levels - 1) + one : other;
}

THREAD(fill_with_small_frames) {
  return (void *)(long)descend((long)argument / 64);
}

CASE(instrumentation_does_not_overflow_a_small_stack) {
  assert(join(start_with(128 << 10, fill_with_small_frames, 128 << 10)));
}

THREAD(use_twelve_megabytes) {
  volatile char large[12 << 20];
  large[0] = 1;
  return (void *)(long)large[0];
}

CASE(a_larger_default_size_is_honoured) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 20);
  assert(!pthread_setattr_default_np(&attributes) && join(start(use_twelve_megabytes, NULL)));
}

THREAD(check_own_stack) {
  pthread_attr_t attributes;
  void *bottom;
  size_t size;
  assert(!pthread_getattr_np(pthread_self(), &attributes));
  assert(!pthread_attr_getstack(&attributes, &bottom, &size) && size >= (size_t)argument);
  assert((size_t)((char *)__builtin_frame_address(0) - (char *)bottom) < size);
  pthread_attr_destroy(&attributes);
  return NULL;
}

CASE(a_thread_can_find_its_stack) { join(start_with(64 << 10, check_own_stack, 64 << 10)); }

static ucontext_t caller, coroutine;

static void make_system_calls(void) {
  int fd = open("data", O_RDWR | O_APPEND);
  assert(write(fd, "!", 1) == 1 && !close(fd) && !rename("data", "moved"));
  mask(SIG_BLOCK, SIGUSR1);
  usleep(10);
  free(realloc(malloc(1), 100));
  join(start(check_own_stack, NULL));
}

CASE(system_calls_fit_on_a_small_coroutine_stack) {
  enum { GUARD = 1 << 16, SIZE = 8192 };
  char *guard = mmap(NULL, GUARD + SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(!mprotect(guard + GUARD, SIZE, PROT_READ | PROT_WRITE) && !getcontext(&coroutine));
  coroutine.uc_stack = (stack_t){guard + GUARD, 0, SIZE};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, make_system_calls, 0);
  assert(!swapcontext(&caller, &coroutine) && holds("moved", "user's!"));
}

static char signal_stack[1 << 16];
static atomic_int handled;

static void check_signal_stack(int signal) {
  stack_t stack;
  assert((size_t)((char *)__builtin_frame_address(0) - signal_stack) < sizeof signal_stack);
  assert(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_ONSTACK);
  handled++;
}

CASE(a_handler_runs_on_the_signal_stack) {
  assert(!sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL));
  handle(SIGUSR1, check_signal_stack, SA_ONSTACK);
  assert(!raise(SIGUSR1) && handled == 1);
}

static char *pages;

static void unprotect(int signal, siginfo_t *info, void *context) {
  volatile long own = (long)info->si_addr;
  handled++;
  sched_yield();
  assert(own == (long)info->si_addr && !mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE));
}

THREAD(touch_a_page) {
  *(volatile char *)argument = 1;
  return NULL;
}

CASE(two_threads_handle_faults_at_once) {
  pages = mmap(NULL, 2 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO}, NULL);
  pthread_t one = start(touch_a_page, pages), other = start(touch_a_page, pages + 4096);
  join(one), join(other);
  assert(handled == 2);
}

static sigjmp_buf recovery;

static void recover(int signal) {
  check_signal_stack(signal);
  siglongjmp(recovery, 1);
}

__attribute__((noinline)) static void overflow(long levels) {
  char frame[2000];
  use(frame);
  if (levels) overflow(levels - 1);
  use(frame);
}

THREAD(overflow_and_recover) {
  stack_t old;
  assert(!sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, &old));
  if (!sigsetjmp(recovery, 1)) overflow(1L << 40);
  assert(!sigaltstack(&old, NULL));
  return NULL;
}

CASE(a_handler_recovers_from_an_overflow) {
  handle(SIGSEGV, recover, SA_ONSTACK);
  join(start_with(64 << 10, overflow_and_recover, 0));
  assert(handled == 1);
}

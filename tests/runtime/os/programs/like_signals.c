// Signals. Every case passes on the real kernel too.
#include "cases.h"

static atomic_int handled, handler_id;
static int ends[2], message;

static void count(int signal) {
  handler_id = gettid();
  handled++;
}

CASE(a_blocked_signal_stays_pending) {
  sigset_t pending;
  handle(SIGUSR1, count, SA_RESETHAND);
  mask(SIG_BLOCK, SIGUSR1);
  assert(!raise(SIGUSR1) && !raise(SIGUSR1) && !handled);
  assert(!sigpending(&pending) && sigismember(&pending, SIGUSR1));
  mask(SIG_UNBLOCK, SIGUSR1);
  assert(handled == 1 && signal(SIGUSR1, SIG_IGN) == SIG_DFL && !raise(SIGUSR1));
}

THREAD(take_with_sigwait) {
  int signal;
  assert(!sigwait(argument, &signal) && signal == SIGTERM && message++ == 1);
  return NULL;
}

CASE(a_thread_takes_a_signal_for_the_process) {
  sigset_t set = mask(SIG_BLOCK, SIGTERM);
  pthread_t thread = start(take_with_sigwait, &set);
  message = 1;
  assert(!kill(getpid(), SIGTERM));
  join(thread);
  FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, MS}), EAGAIN);
}

THREAD(suspend_until_signalled) {
  sigset_t none;
  sigemptyset(&none);
  FAILS(sigsuspend(&none), EINTR);
  assert(handled == 1 && handler_id == gettid());
  assert(!pthread_sigmask(SIG_BLOCK, NULL, &none) && sigismember(&none, SIGUSR1));
  return NULL;
}

CASE(sigsuspend_misses_nothing) {
  handle(SIGUSR1, count, 0);
  mask(SIG_BLOCK, SIGUSR1);
  pthread_t thread = start(suspend_until_signalled, NULL);
  assert(!pthread_kill(thread, SIGUSR1));
  join(thread);
}

THREAD(read_a_byte) {
  char byte;
  long result = read(ends[0], &byte, 1) < 0 ? -errno : 1;
  handled = 1000;
  return (void *)result;
}

CASE(a_signal_interrupts_a_read) {
  handle(SIGUSR1, count, 0);
  assert(!pipe(ends));
  pthread_t thread = start(read_a_byte, NULL);
  while (handled < 1000) pthread_kill(thread, SIGUSR1), usleep(1000);
  assert((long)join(thread) == -EINTR);
}

CASE(or_lets_it_restart) {
  handle(SIGUSR1, count, SA_RESTART);
  assert(!pipe(ends));
  pthread_t thread = start(read_a_byte, NULL);
  while (handled < 2) pthread_kill(thread, SIGUSR1), usleep(1000);
  assert(write(ends[1], "x", 1) == 1 && (long)join(thread) == 1);
}

THREAD(signal_the_joiner) {
  assert(!pthread_kill((pthread_t)argument, SIGUSR2));
  while (!handled) usleep(1000);
  return NULL;
}

CASE(a_handler_runs_in_a_thread_that_is_joining) {
  handle(SIGUSR2, count, 0);
  join(start(signal_the_joiner, (void *)pthread_self()));
  assert(handler_id == gettid());
}

CASE(real_time_signals_queue_for_a_signalfd) {
  sigset_t set = mask(SIG_BLOCK, SIGRTMIN + 1);
  int fd = signalfd(-1, &set, 0);
  struct signalfd_siginfo taken[3];
  assert(poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 0);
  for (int i = 1; i <= 2; i++) assert(!sigqueue(getpid(), SIGRTMIN + 1, (union sigval){i}));
  assert(poll(&(struct pollfd){fd, POLLIN}, 1, -1) == 1);
  assert(read(fd, taken, sizeof taken) == 2 * sizeof *taken);
  assert(taken[0].ssi_int == 1 && taken[1].ssi_int == 2);
  assert(poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 0);
}

CASE(pselect_unblocks_while_it_waits) {
  sigset_t none;
  sigemptyset(&none);
  handle(SIGUSR1, count, SA_RESTART);
  mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
  assert(!raise(SIGUSR1) && handled == 1);
}

CASE(a_broken_pipe_raises_sigpipe) {
  handle(SIGPIPE, count, 0);
  assert(!pipe(ends) && !close(ends[0]));
  FAILS(write(ends[1], "x", 1), EPIPE);
  assert(handled == 1);
}

static sigjmp_buf recovery;
static volatile char *page;
static void jump_out(int signal) { siglongjmp(recovery, 1); }
static void open_page(int signal) { mprotect((void *)page, 4096, PROT_READ | PROT_WRITE); }

CASE(a_handler_recovers_from_a_fault) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, jump_out, 0);
  if (!sigsetjmp(recovery, 1)) assert(!++*page);
  handle(SIGSEGV, open_page, 0);
  assert(++*page == 1);
  handle(SIGABRT, jump_out, 0);
  if (!sigsetjmp(recovery, 1)) raise(SIGABRT);
}

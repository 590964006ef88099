// A bug in each way of waiting. -DFIXED mends them all. The comment before a case is its kind.
#include "cases.h"

static int ends[2], data;
static atomic_int flag, done;

THREAD(produce_slowly) {
  usleep(1000);
  done = 1;
  return NULL;
}

// crash
CASE(a_sleep_is_taken_for_a_join) {
  pthread_t thread = start(produce_slowly, NULL);
  IS_FIXED ? (void)join(thread) : (void)usleep(500000);
  assert(done);
  if (!IS_FIXED) join(thread);
}

THREAD(answer) {
  assert(write(ends[1], "x", 1) == 1);
  return NULL;
}

// crash
CASE(a_poll_is_trusted_not_to_time_out) {
  assert(!pipe(ends));
  pthread_t thread = start(answer, NULL);
  int ready;
  do ready = poll(&(struct pollfd){ends[0], POLLIN}, 1, 2000);
  while (IS_FIXED && !ready);
  assert(ready);
  join(thread);
}

THREAD(raise_flag_early) {
  if (IS_FIXED) done = 1;
  flag = 1;
  done = 1;
  return NULL;
}

// crash
CASE(a_spin_loop_ends_too_soon) {
  pthread_t thread = start(raise_flag_early, NULL);
  while (!flag) sched_yield();
  assert(done);
  join(thread);
}

THREAD(wake_the_futex) {
  flag = 1;
  syscall(SYS_futex, &flag, FUTEX_WAKE_PRIVATE, 1);
  return NULL;
}

// deadlock
CASE(a_futex_is_given_a_second_reading) {
  pthread_t thread = start(wake_the_futex, NULL);
  while (!flag) syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, IS_FIXED ? 0 : flag, NULL);
  join(thread);
}

THREAD(echo) {
  static char buffer[30000];
  for (long got; (got = read(ends[1], buffer, sizeof buffer)) > 0;)
    assert(write(ends[1], buffer, got) == got);
  return NULL;
}

// deadlock
CASE(both_sides_of_a_socket_pair_write) {
  static char request[100000];
  assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  for (int i = 0; i < 2; i++) setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){8000}, sizeof(int));
  pthread_t thread = start(echo, NULL);
  long size = IS_FIXED ? 1000 : sizeof request;
  assert(write(ends[0], request, size) == size && recv(ends[0], request, size, MSG_WAITALL) == size);
  shutdown(ends[0], SHUT_WR);
  join(thread);
}

THREAD(notify_then_store) {
  if (IS_FIXED) data = 1;
  assert(write(ends[1], "x", 1) == 1);
  if (!IS_FIXED) data = 1;
  return NULL;
}

// race
CASE(a_pipe_is_written_before_the_data) {
  assert(!pipe(ends));
  pthread_t thread = start(notify_then_store, NULL);
  assert(read(ends[0], &(char){0}, 1) == 1);
  printf("%d\n", data);
  join(thread);
}

THREAD(post_two_jobs) {
  for (int i = 0; i < 2; i++) eventfd_write(ends[0], 1);
  return NULL;
}

// deadlock
CASE(an_eventfd_merges_two_wake_ups) {
  int epoll = epoll_create1(0);
  ends[0] = eventfd(0, IS_FIXED ? EFD_SEMAPHORE : 0);
  struct epoll_event event = {EPOLLIN};
  assert(!epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event));
  pthread_t thread = start(post_two_jobs, NULL);
  for (int i = 0; i < 2; i++)
    assert(epoll_wait(epoll, &event, 1, -1) == 1 && !eventfd_read(ends[0], &(eventfd_t){0}));
  join(thread);
}

THREAD(send_in_two_parts) {
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  assert(!connect(fd, argument, sizeof(struct sockaddr_in)));
  assert(write(fd, "ab", 2) == 2 && write(fd, "cd", 2) == 2);
  return NULL;
}

// crash
CASE(a_tcp_message_is_expected_whole) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  pthread_t thread = start(send_in_two_parts, &address);
  int fd = accept(listener, NULL, NULL);
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(fd, &readable);
  assert(select(fd + 1, &readable, NULL, NULL, NULL) == 1);
  assert(recv(fd, (char[4]){0}, 4, IS_FIXED ? MSG_WAITALL : 0) == 4);
  join(thread);
}

static void set_flag(int signal) { flag = 1; }

THREAD(signal_creator) {
  pthread_kill((pthread_t)argument, SIGUSR1);
  return NULL;
}

// deadlock
CASE(a_signal_comes_just_before_pause) {
  sigset_t none;
  sigemptyset(&none);
  handle(SIGUSR1, set_flag, 0);
  if (IS_FIXED) mask(SIG_BLOCK, SIGUSR1);
  pthread_t thread = start(signal_creator, (void *)pthread_self());
  while (!flag) IS_FIXED ? sigsuspend(&none) : pause();
  join(thread);
}

THREAD(block_and_take) {
  sigset_t set = mask(SIG_BLOCK, SIGTERM);
  sigwait(&set, &(int){0});
  return NULL;
}

// crash
CASE(a_signal_is_blocked_too_late) {
  if (IS_FIXED) mask(SIG_BLOCK, SIGTERM);
  pthread_t thread = start(block_and_take, NULL);
  pthread_kill(thread, SIGTERM);
  join(thread);
}

// crash
CASE(a_timer_interrupts_a_read) {
  handle(SIGALRM, set_flag, IS_FIXED ? SA_RESTART : 0);
  assert(!pipe(ends));
  ualarm(500, 0);
  int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value = at(MS)}, NULL);
  pthread_t thread = start(produce_slowly, NULL);
  assert(read(timer, &(uint64_t){0}, 8) == 8);
  join(thread);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void unlock(void *mutex) { IS_FIXED ? (void)pthread_mutex_unlock(mutex) : (void)0; }

THREAD(read_under_lock) {
  pthread_mutex_lock(&lock);
  pthread_cleanup_push(unlock, &lock);
  assert(read(ends[0], &(char){0}, 1) < 0);
  pthread_cleanup_pop(1);
  return NULL;
}

// deadlock
CASE(a_reader_is_cancelled_with_its_lock) {
  assert(!pipe(ends));
  pthread_t thread = start(read_under_lock, NULL);
  pthread_cancel(thread);
  join(thread);
  pthread_mutex_lock(&lock);
}

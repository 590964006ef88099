// Clocks, timers and futexes. Every case passes on the real kernel too.
#include "cases.h"

CASE(sleeps_take_their_time) {
  long began = now(CLOCK_MONOTONIC);
  struct timespec span = at(2 * MS), end = at(now(CLOCK_REALTIME) + 9 * MS);
  assert(!usleep(1000) && !nanosleep(&span, NULL) && !poll(NULL, 0, 1));
  assert(!select(0, NULL, NULL, NULL, &(struct timeval){0, 1000}));
  assert(now(CLOCK_MONOTONIC) - began >= 5 * MS);
  assert(!clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL));
  assert(now(CLOCK_MONOTONIC) - began >= 9 * MS);
  FAILS(nanosleep(&(struct timespec){0, -1}, NULL), EINVAL);
}

CASE(clocks_agree) {
  struct timeval day;
  struct timespec c11;
  assert(!gettimeofday(&day, NULL) && timespec_get(&c11, TIME_UTC) == TIME_UTC);
  long seconds = now(CLOCK_REALTIME) / (1000 * MS);
  assert(labs(time(NULL) - seconds) < 5 && seconds - day.tv_sec < 5 && seconds - c11.tv_sec < 5);
  for (clock_t first = clock(); clock() == first;) continue;
}

static atomic_int ticks;
static void tick(int signal) { ticks++; }

CASE(a_timer_interrupts_a_sleep) {
  handle(SIGALRM, tick, SA_RESTART);
  struct itimerval often = {{0, 1000}, {0, 1000}};
  assert(!setitimer(ITIMER_REAL, &often, NULL));
  struct timespec left, span = {100, 0};
  FAILS(nanosleep(&span, &left), EINTR);
  assert(ticks && left.tv_sec > 50);
  while (ticks < 3) pause();
  alarm(50);
  assert(alarm(0) > 40);
}

CASE(a_posix_timer_carries_its_value) {
  sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
  event.sigev_value.sival_int = 7;
  timer_t timer;
  siginfo_t info;
  assert(!timer_create(CLOCK_MONOTONIC, &event, &timer));
  assert(!timer_settime(timer, 0, &(struct itimerspec){.it_value = at(MS)}, NULL));
  assert(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_code == SI_TIMER);
  assert(info.si_value.sival_int == 7 && !timer_delete(timer));
}

static sem_t expired;
static void post(union sigval value) { sem_post(value.sival_ptr); }

CASE(a_posix_timer_starts_a_thread) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post};
  event.sigev_value.sival_ptr = &expired;
  timer_t timer;
  sem_init(&expired, 0, 0);
  assert(!timer_create(CLOCK_MONOTONIC, &event, &timer));
  assert(!timer_settime(timer, 0, &(struct itimerspec){at(MS), at(MS)}, NULL));
  assert(!sem_wait(&expired) && !sem_wait(&expired) && !timer_delete(timer));
}

CASE(a_timerfd_counts) {
  uint64_t count;
  int fd = timerfd_create(CLOCK_MONOTONIC, 0), copy = dup(fd);
  assert(!close(fd) && !timerfd_settime(copy, 0, &(struct itimerspec){at(MS), at(MS)}, NULL));
  assert(read(copy, &count, 8) == 8 && count >= 1);
  usleep(5000);
  assert(read(copy, &count, 8) == 8 && count >= 4);
  assert(!timerfd_settime(copy, 0, &(struct itimerspec){0}, NULL));
  assert(poll(&(struct pollfd){copy, POLLIN}, 1, 3) == 0);
}

static atomic_int word, other_word;
static long futex(atomic_int *on, int command, int value, void *time, void *other, int third) {
  return syscall(SYS_futex, on, command | FUTEX_PRIVATE_FLAG, value, time, other, third);
}

CASE(a_futex_compares_and_times_out) {
  struct timespec span = at(MS), end = at(now(CLOCK_REALTIME) + MS);
  FAILS(futex(&word, FUTEX_WAIT, 1, NULL, NULL, 0), EAGAIN);
  FAILS(futex(&word, FUTEX_WAIT, 0, &span, NULL, 0), ETIMEDOUT);
  FAILS(futex(&word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &end, NULL, -1), ETIMEDOUT);
  assert(futex(&word, FUTEX_WAKE, 1, NULL, NULL, 0) == 0);
}

THREAD(wait_with_bits) {
  assert(!futex(&word, FUTEX_WAIT_BITSET, 0, NULL, NULL, (long)argument));
  return NULL;
}

CASE(a_futex_requeues_and_wakes_by_bits) {
  pthread_t first = start(wait_with_bits, (void *)1), second = start(wait_with_bits, (void *)2);
  for (int moved = 0; moved < 2; sched_yield())
    moved += futex(&word, FUTEX_CMP_REQUEUE, 0, (void *)2, &other_word, 0);
  assert(futex(&word, FUTEX_WAKE, 2, NULL, NULL, 0) == 0);
  assert(futex(&other_word, FUTEX_WAKE_BITSET, 2, NULL, NULL, 2) == 1);
  join(second);
  assert(futex(&other_word, FUTEX_WAKE, 2, NULL, NULL, 0) == 1);
  join(first);
}

THREAD(name_self) {
  char name[16];
  assert(!pthread_setname_np(pthread_self(), "worker") && gettid() != getpid());
  assert(!pthread_getname_np(pthread_self(), name, sizeof name) && !strcmp(name, "worker"));
  cpu_set_t set;
  int cpu = sched_getcpu();
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  assert(!pthread_setaffinity_np(pthread_self(), sizeof set, &set) && sched_getcpu() == cpu);
  assert(!sched_getaffinity(0, sizeof set, &set) && CPU_COUNT(&set) == 1);
  return NULL;
}

CASE(a_thread_has_a_name_and_an_affinity) {
  char path[32];
  sprintf(path, "/proc/%d/maps", getpid());
  assert(gettid() == getpid() && !access(path, R_OK));
  join(start(name_self, NULL));
}

THREAD(end_at_once) { return NULL; }

CASE(a_thread_that_has_ended_has_no_priority) {
  int policy, error;
  struct sched_param priority;
  pthread_t thread = start(end_at_once, NULL);
  while (!(error = pthread_getschedparam(thread, &policy, &priority))) usleep(1000);
  assert(error == ESRCH && pthread_setschedprio(thread, 0) == ESRCH);
  assert(!pthread_getschedparam(pthread_self(), &policy, &priority));
  assert(pthread_setschedparam(thread, policy, &priority) == ESRCH);
  join(thread);
}

THREAD(compute_for_a_while) {
  clockid_t own;
  assert(!pthread_getcpuclockid(pthread_self(), &own) && now(own) < 20 * MS);
  while (now(CLOCK_THREAD_CPUTIME_ID) < MS) continue;
  assert(now(own) >= MS);
  return NULL;
}

CASE(a_sleep_takes_no_processor_time) {
  long before = now(CLOCK_PROCESS_CPUTIME_ID);
  usleep(50000);
  join(start(compute_for_a_while, NULL));
  long used = now(CLOCK_PROCESS_CPUTIME_ID) - before;
  assert(used >= MS && used < 40 * MS);
}

CASE(a_priority_can_be_read_back) {
  assert(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
  assert(sched_getscheduler(0) == SCHED_BATCH);
  FAILS(sched_setparam(0, &(struct sched_param){5}), EINVAL);
  assert(!setpriority(PRIO_PROCESS, 0, 19) && getpriority(PRIO_PROCESS, 0) == 19);
}

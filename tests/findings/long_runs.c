// Runs that are long, or endless. The argument picks one.
#define _GNU_SOURCE
#include <assert.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define CASE(name) static void name(void)
#define OPAQUE(value) __asm__ volatile("" : "+r"(value) : : "memory")

static atomic_long flag, turn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long counter;

static pthread_t start(void *(*routine)(void *), long argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, routine, (void *)argument);
  return thread;
}

static void both(void *(*one)(void *), void *(*other)(void *)) {
  pthread_t first = start(one, 0), second = start(other, 1);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
}

static long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *idle(void *unused) { return unused; }

// ---- Endless, with a state that repeats ----

static void *spin(void *unused) {
  while (!flag) continue;
  return unused;
}

static void *doze(void *unused) {
  while (!flag) usleep(1000);
  return unused;
}

static void *walk_a_ring(void *unused) {
  static struct node {
    struct node *next;
  } nodes[3];
  for (int i = 0; i < 3; i++) nodes[i].next = &nodes[(i + 1) % 3];
  for (struct node *node = nodes; node; node = node->next) OPAQUE(node);
  return unused;
}

static void *try_the_lock(void *unused) {
  while (pthread_mutex_trylock(&lock)) sched_yield();
  return unused;
}

CASE(spins) { both(spin, spin); }
CASE(dozes) { both(doze, idle); }
CASE(walks_a_ring) { both(walk_a_ring, idle); }
CASE(tries_a_lost_lock) {
  pthread_mutex_lock(&lock);
  both(try_the_lock, try_the_lock);
}

// ---- Long, with only one place that shows the progress ----

enum { TURNS = 30000000 };

static void *count_in_a_register(void *unused) {
  for (long i = 0; i < TURNS; i++) OPAQUE(i);
  flag = 1;
  return unused;
}

__attribute__((noinline)) static int is_done(volatile long *count) {
  for (int i = 0; i < 100; i++) OPAQUE(i);
  return ++*count > TURNS / 100;
}

static void *count_in(void *place) {
  while (!is_done(place)) continue;
  return NULL;
}

static void *count_on_a_thread(void *unused) {
  static __thread long count;
  return count_in(&count);
}

static void *wait_for_the_clock(void *unused) {
  for (time_t end = time(NULL) + 2; time(NULL) < end;)
    for (int i = 0; i < 100; i++) OPAQUE(i);
  return unused;
}

static void *wake_late(void *unused) {
  sleep(20);
  flag = 1;
  return unused;
}

CASE(counts_beside_a_spinner) { both(spin, count_in_a_register); }
CASE(counts_in_a_global) { count_in(&counter); }
CASE(counts_on_the_heap) { count_in(calloc(1, sizeof(long))); }
CASE(counts_in_a_thread_local) { both(count_on_a_thread, idle); }
CASE(waits_for_the_clock) { both(wait_for_the_clock, idle); }
CASE(spins_for_a_sleeper) { both(spin, wake_late); }

// ---- Work and time ----

static volatile sig_atomic_t has_rung;
static void ring(int signal) { has_rung = signal; }

CASE(works_until_an_alarm) {
  signal(SIGALRM, ring);
  alarm(1);
  while (!has_rung) counter++;
}

static void *work_unless_cancelled(void *unused) {
  for (int i = 0; i < 1000000 && !flag; i++) counter += i;
  return unused;
}

CASE(works_under_a_watchdog) {
  struct timespec deadline = {time(NULL) + 10};
  assert(!pthread_timedjoin_np(start(work_unless_cancelled, 0), NULL, &deadline));
}

static void *lock_until_told(void *unused) {
  for (int told = 0; !told;) {
    pthread_mutex_lock(&lock);
    told = counter;
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void *tell_after_a_sleep(void *unused) {
  usleep(5100000); // longer than threads may be stalled
  pthread_mutex_lock(&lock);
  counter = 1;
  pthread_mutex_unlock(&lock);
  return unused;
}

CASE(works_until_a_sleep_ends) { both(lock_until_told, tell_after_a_sleep); }

CASE(times_its_work) {
  long began = nanoseconds();
  both(count_in_a_register, count_in_a_register);
  long milliseconds = (nanoseconds() - began) / 1000000;
  assert(milliseconds > 1 && milliseconds < 1000);
  printf("%ld\n", nanoseconds());
}

static void *loop_alone(void *unused) {
  for (;;) OPAQUE(unused);
}

CASE(leaves_a_busy_thread) {
  pthread_detach(start(loop_alone, 0));
  sched_yield();
}

// ---- Failures at the end of a long run ----

static void *hand_over(void *first) {
  for (long i = (long)first; i < 40000; i += 2) {
    while (turn != i) continue;
    turn = i + 1;
  }
  return NULL;
}

static void *yield_over(void *first) {
  for (long done = 0; !done; sched_yield()) {
    pthread_mutex_lock(&lock);
    counter += counter % 2 == (long)first;
    done = counter >= 50000;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

CASE(fails_after_hand_offs) {
  both(hand_over, hand_over);
  assert(!turn);
}

CASE(fails_after_yields) {
  both(yield_over, yield_over);
  assert(!counter);
}

static void *spin_then_park(void *unused) {
  flag = 1;
  pthread_cond_signal(&changed); // without the lock, so the wake-up can be lost
  for (long end = nanoseconds() + 1000000; nanoseconds() < end; sched_yield())
    for (int i = 0; i < 256; i++)
      if (turn) return unused;
  pause();
  return unused;
}

CASE(loses_a_wake_up) {
  pthread_detach(start(spin_then_park, 0));
  pthread_mutex_lock(&lock);
  while (!flag) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

// ---- Endless, with a state that never repeats ----

static void *count_for_ever(void *unused) {
  for (;; counter++) OPAQUE(unused);
  return unused;
}

static void *hoard(void *unused) {
  for (void **list = NULL, **block;; list = block) {
    block = memset(malloc(1 << 16), 1, 1 << 16);
    *block = list;
    OPAQUE(block);
  }
  return unused;
}

CASE(counts_for_ever) { both(count_for_ever, idle); }
CASE(hoards) { both(hoard, idle); }

// ---- Servers ----

static int listener;
static struct sockaddr_in address = {.sin_family = AF_INET};

static void listen_somewhere(void) {
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  listener = socket(AF_INET, SOCK_STREAM, 0);
  bind(listener, (struct sockaddr *)&address, sizeof address);
  listen(listener, 1);
  getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
}

static void *serve(void *unused) {
  for (;;) accept(listener, NULL, NULL);
  return unused;
}

CASE(accepts) {
  listen_somewhere();
  both(serve, idle);
}

CASE(polls_for_clients) {
  listen_somewhere();
  for (;;) poll(&(struct pollfd){listener, POLLIN, 0}, 1, 500);
}

CASE(waits_for_its_own_server) {
  listen_somewhere();
  start(serve, 0);
  int client = socket(AF_INET, SOCK_STREAM, 0);
  connect(client, (struct sockaddr *)&address, sizeof address);
  read(client, &(char){0}, 1);
}

int main(int argc, char **argv) {
#define RUN(name) \
  if (!strcmp(argv[argc - 1], #name)) return name(), 0;
  RUN(spins) RUN(dozes) RUN(walks_a_ring) RUN(tries_a_lost_lock)
  RUN(counts_beside_a_spinner) RUN(counts_in_a_global) RUN(counts_on_the_heap)
  RUN(counts_in_a_thread_local) RUN(waits_for_the_clock) RUN(spins_for_a_sleeper)
  RUN(works_until_an_alarm) RUN(works_until_a_sleep_ends) RUN(times_its_work)
  RUN(leaves_a_busy_thread) RUN(fails_after_hand_offs) RUN(fails_after_yields)
  RUN(works_under_a_watchdog) RUN(loses_a_wake_up) RUN(counts_for_ever) RUN(hoards)
  RUN(accepts) RUN(polls_for_clients) RUN(waits_for_its_own_server)
  abort();
}

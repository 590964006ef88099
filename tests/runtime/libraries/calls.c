// Threads that meet only in code that muzz cannot see. The first byte of the input picks a case,
// and -DFIXED mends them all. The comment above each gives the kind of its bug.
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int prebuilt_count(void), prebuilt_add(int amount);
void prebuilt_set(int flag), prebuilt_spin(int flag);
void prebuilt_spin_calling(int flag, long (*look)(long *));
long prebuilt_spin_and_count(int flag);
unsigned long prebuilt_compute(unsigned long state);

#ifdef FIXED
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#define GUARD() pthread_mutex_lock(&lock)
#define UNGUARD() pthread_mutex_unlock(&lock)
#else
#define GUARD()
#define UNGUARD()
#endif
#define CASE(name) __attribute__((noinline)) static void name(long self)

// crash
CASE(splits_words) {
  char text[] = "a b";
  GUARD();
  strtok(text, " ");
  assert(strtok(NULL, " ") == text + 2);
  UNGUARD();
}

// crash
CASE(converts_a_time) {
  time_t moment = self * 3600;
  GUARD();
  assert(gmtime(&moment)->tm_hour == self);
  UNGUARD();
}

// crash
CASE(sets_a_variable) {
  GUARD();
  setenv("TURN", self ? "1" : "0", 1);
  assert(atoi(getenv("TURN")) == self);
  UNGUARD();
}

static FILE *stream;

// crash
CASE(seeks_in_a_stream) {
  GUARD();
  fseek(stream, self, SEEK_SET);
  assert(fgetc(stream) == 'a' + self);
  UNGUARD();
}

// crash
CASE(closes_twice) {
  GUARD();
  int descriptor = dup(0);
  assert(!close(descriptor));
  if (self) close(descriptor);
  UNGUARD();
}

// crash
CASE(changes_the_mask) {
  GUARD();
  mode_t old = umask(self);
  assert(umask(old) == self);
  UNGUARD();
}

// crash
CASE(checks_and_then_acts) {
  GUARD();
  if (!prebuilt_count()) assert(prebuilt_add(1) == 1);
  UNGUARD();
}

static inline int load(int *place) {
  int value;
  __asm__ volatile("movl %1, %0" : "=r"(value) : "m"(*place) : "memory");
  return value;
}

static inline void store(int *place, int value) {
  __asm__ volatile("movl %0, (%1)" : : "r"(value), "r"(place) : "memory");
}

// crash
CASE(locks_in_assembly) {
  static int owner;
  GUARD();
  while (load(&owner)) continue;
  store(&owner, self + 1);
  assert(load(&owner) == self + 1);
  store(&owner, 0);
  UNGUARD();
}

// race
CASE(counts_in_assembly) {
  static int count;
  GUARD();
  __asm__ volatile("incl %0" : "+m"(count));
  UNGUARD();
}

static volatile sig_atomic_t has_rung;

static void allocate(void) {
  void *volatile block = malloc(5000);
  free(block);
}

static void ring(int signal) {
#ifndef FIXED
  allocate();
#endif
  has_rung = signal;
}

// deadlock
CASE(allocates_in_a_handler) {
  if (self) return;
  signal(SIGALRM, ring);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
  while (!has_rung) allocate();
}

// The cases from here on are correct either way.

CASE(publishes_in_assembly) {
  static int ready, data;
  if (self) data = 1, store(&ready, 1);
  while (!load(&ready)) continue;
  assert(data);
}

static void allocate_for(int signal) { allocate(); }

CASE(allocates_in_a_handler_that_interrupts_nothing) {
  signal(SIGUSR1, allocate_for);
  allocate();
  raise(SIGUSR1);
}

CASE(spins_in_a_library) {
  if (self) usleep(1000), prebuilt_set(0);
  prebuilt_spin(0);
}

CASE(watches_the_clock_in_a_library) {
  if (self) prebuilt_set(1);
  prebuilt_spin_calling(1, time);
}

// crash
CASE(acts_through_pointers) {
  int (*volatile count)(void) = prebuilt_count, (*volatile add)(int) = prebuilt_add;
  GUARD();
  if (!count()) assert(add(2) == 2);
  UNGUARD();
}

// These two take long, and so are picked by an argument.

CASE(counts_its_spins) { self ? prebuilt_set(2) : prebuilt_spin_and_count(2); }
CASE(computes) { assert(prebuilt_compute(self + 1)); }

static void (*const cases[])(long) = {
    splits_words,         converts_a_time,
    sets_a_variable,      seeks_in_a_stream,
    closes_twice,         changes_the_mask,
    checks_and_then_acts, locks_in_assembly,
    counts_in_assembly,   allocates_in_a_handler,
    publishes_in_assembly, allocates_in_a_handler_that_interrupts_nothing,
    spins_in_a_library,   watches_the_clock_in_a_library,
    acts_through_pointers,
    counts_its_spins,     computes,
};

static void *second(void *routine) {
  ((void (*)(long))routine)(1);
  return NULL;
}

int main(int argc, char **argv) {
  int number = argc > 1 ? atoi(argv[1]) : getchar();
  if (number < 0 || (argc == 1 && number >= sizeof cases / sizeof *cases - 2)) return 0;
  stream = fmemopen("ab", 2, "r");
  pthread_t thread;
  pthread_create(&thread, NULL, second, cases[number]);
  cases[number](0);
  pthread_join(thread, NULL);
}

// Bugs whose explanations or grouping are easy to get wrong. The argument picks one.
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MUST(call) assert((call) == 0)

struct seat {
  int meals;
  pthread_mutex_t fork;
} table[2][3], *rented;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
int checking, savings = 10, stop, *first, *second;
volatile int flag;
atomic_int head, tail, sum, released;
struct slot {
  atomic_int turn, value;
} ring[4];

static void together(long count, void *(*one)(void *), void *(*other)(void *)) {
  pthread_t threads[8];
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, i ? other : one, (void *)i);
  for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void *dine(void *number) {
  struct seat *seats = rented ? rented : table[1];
  long left = (long)number, right = (left + 1) % 3;
  MUST(pthread_mutex_lock(&seats[left].fork));
  MUST(pthread_mutex_lock(&seats[right].fork));
  pthread_mutex_unlock(&seats[right].fork);
  pthread_mutex_unlock(&seats[left].fork);
  return NULL;
}

static void *await_stop(void *unused) {
  pthread_mutex_lock(&lock);
  while (!stop) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *transfer(void *unused) {
  pthread_mutex_lock(&lock);
  savings -= 5;
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
  checking += 5;
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *audit(void *unused) {
  pthread_mutex_lock(&lock);
  assert(checking + savings == 10);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void grumble(const char *why) {
  fputs(why, stderr);
  abort();
}

__attribute__((noinline)) static void insist(int holds) {
  if (!holds) grumble("no");
}

static void give_back(void *block) {
  if (block) free(block);
}

static void misbehave(int letter) {
  if (letter == 'a') grumble("a");
  if (letter == 'b') grumble("b");
  insist(letter != 'c');
  insist(letter != 'd');
  first = calloc(1, 4), second = calloc(1, 4);
  if (letter == 'e') give_back(first);
  if (letter == 'f') give_back(second);
  printf("%d", *(volatile int *)first);
  printf("%d", *(volatile int *)second);
}

static void clean_up(void) {
  free(first);
  first = NULL;
}

static void *give_up(void *unused) { exit(1); }

static void *peek(void *unused) {
  head++;
  return (void *)(long)*(volatile int *)first;
}

static void *idle(void *unused) { return unused; }

static void *keep_lock_and_fail(void *unused) {
  pthread_mutex_lock(&lock);
  return (void *)-1;
}

__attribute__((noinline)) static int descend(volatile int depth) {
  assert(depth < 100);
  return descend(depth + 1) + depth;
}

// The slot is handed back before it is read. That window opens in each of a thousand rounds.
static void *use_ring(void *number) {
  for (int i = 1; i <= 250; i++) {
    int ticket = (long)number % 2 ? tail++ : head++, turn = ticket / 4 * 2;
    struct slot *slot = &ring[ticket % 4];
    if ((long)number % 2) {
      while (slot->turn != turn + 1) {}
      slot->turn = turn + 2;
      sum += slot->value;
    } else {
      while (slot->turn != turn) {}
      slot->value = ticket;
      slot->turn = turn + 1;
    }
  }
  return NULL;
}

static void *poll_then_release(void *number) {
  if (!number) flag = 1;
  for (int i = 0; i < 3 && !flag; i++) sched_yield();
  if (--*(volatile int *)first == 0) released++;
  return NULL;
}

static void (*volatile complain)(const char *) = grumble;

__attribute__((noinline)) static void acquire(const char *why, pthread_mutex_t *mutex) {
  if (pthread_mutex_lock(mutex) && !stop) complain(why);
}

static void take_fork(long seat) { pthread_mutex_lock(&rented[seat].fork); }

static void *move_in(void *number) {
  struct seat *from = &rented[0], *to = &rented[1];
  acquire("from", &from->fork);
  acquire("to", &to->fork);
  pthread_mutex_unlock(&to->fork);
  pthread_mutex_unlock(&from->fork);
  return number;
}

static void *move_out(void *number) {
  long own = (long)number, other = 1 - own;
  take_fork(own);
  take_fork(other);
  pthread_mutex_unlock(&rented[own].fork);
  pthread_mutex_unlock(&rented[other].fork);
  return NULL;
}

static void *count_under_own_lock(void *number) {
  while (atomic_exchange(&ring[(long)number].turn, 1)) {}
  checking++;
  ring[(long)number].turn = 0;
  return NULL;
}

static void evict(int **entry) {
  pthread_mutex_lock(&lock);
  free(*entry);
  *entry = NULL;
  pthread_mutex_unlock(&lock);
}

static void *use_first(void *unused) {
  pthread_mutex_lock(&lock);
  volatile int *entry = first;
  pthread_mutex_unlock(&lock);
  return entry ? (void *)(long)*entry : unused;
}

static void *evict_first(void *unused) {
  evict(&first);
  second = malloc(4); // This may be the same block.
  *second = 1;
  return unused;
}

static void *use_either(void *unused) {
  if (getchar() != 'b') return (void *)(long)*(volatile int *)first;
  *second = 1;
  return unused;
}

static void free_both(void) {
  give_back(first);
  give_back(second);
}

// Each pair of these races on the same field, and no two pairs have an access in common.
__attribute__((noinline)) static void serve(struct seat *seat) { seat->meals++; }
__attribute__((noinline)) static void skip(struct seat *seat) { seat->meals--; }
static void *serve_there(void *seat) { return serve(seat), NULL; }
static void *skip_there(void *seat) { return skip(seat), NULL; }

static void share(struct seat *seat, int serving) {
  pthread_t thread;
  pthread_create(&thread, NULL, serving ? serve_there : skip_there, seat);
  (serving ? serve : skip)(seat);
  pthread_join(thread, NULL);
}

__attribute__((noinline)) static int is_due(void) { return head; }

static void *poll_for_ever(void *unused) {
  while (!is_due()) {}
  return unused;
}

static void announce(void) { pthread_cond_broadcast(&changed); }

static void *pass_turn(void *unused) {
  if (++checking == savings) // The optimiser makes one store of these two.
    checking = 0;
  announce();
  return unused;
}

static int is(const char *name, const char *wanted) { return !strcmp(name, wanted); }

int width, posted;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER, done = PTHREAD_COND_INITIALIZER;

static void *measure(void *unused) {
  if (isatty(0)) {
    puts("asking");
    width = getpid(); // one arm
  } else {
    width = 80;
  }
  srand(1);
  return unused;
}

static void *serve_carelessly(void *unused) {
  pthread_mutex_lock(&lock);
  if (!posted) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&arrived, &lock);
  }
  posted = 0;
  pthread_cond_signal(&done);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *ask(void *unused) {
  pthread_mutex_lock(&lock);
  posted = 1;
  pthread_cond_signal(&arrived);
  while (posted) pthread_cond_wait(&done, &lock);
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(int argc, char **argv) {
  const char *name = argv[argc - 1];
  pthread_t thread;
  if (is(name, "heap-ring")) rented = calloc(3, sizeof *rented);
  if (strstr(name, "ring")) together(3, dine, dine);
  if (is(name, "split-update")) together(2, transfer, audit);
  if (is(name, "helpers")) misbehave(getchar());
  if (is(name, "stress")) {
    together(8, use_ring, use_ring);
    assert(sum == 999 * 1000 / 2);
  }
  if (is(name, "counted")) {
    first = malloc(4), *first = 2;
    together(2, poll_then_release, poll_then_release);
    assert(released == 1);
  }
  if (is(name, "nameless")) {
    rented = calloc(2, sizeof *rented);
    for (int i = 0; i < argc; i++) pthread_mutex_lock(stop ? &lock : &rented[1].fork);
  }
  if (is(name, "returns-minus-one")) together(2, keep_lock_and_fail, await_stop);
  if (is(name, "wrapped")) {
    rented = calloc(2, sizeof *rented);
    together(2, move_in, move_out);
  }
  if (is(name, "home-made")) together(2, count_under_own_lock, count_under_own_lock);
  if (is(name, "socket")) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    pthread_create(&thread, NULL, idle, NULL);
    listen(ends[1], 1);
    recv(ends[0], &stop, 1, 0);
  }
  if (is(name, "evicted")) {
    first = calloc(1, 4);
    together(2, use_first, evict_first);
  }
  if (is(name, "freed-at-exit")) {
    first = calloc(1, 4);
    second = calloc(1, 8);
    atexit(free_both);
    together(2, use_either, give_up);
  }
  if (is(name, "field-on-stack")) {
    struct seat seat = {0};
    for (int i = 0; i < argc; i++) share(&seat, i);
  }
  for (int i = 0; i < argc && is(name, "field-on-heap"); i++) {
    rented = calloc(1 + i, sizeof *rented);
    share(rented, i);
  }
  if (is(name, "polling")) together(2, poll_for_ever, await_stop);
  if (is(name, "merged-stores")) together(2, pass_turn, pass_turn);
  if (is(name, "stores-in-arms")) together(2, measure, measure);
  if (is(name, "missed-request")) {
    pthread_create(&thread, NULL, serve_carelessly, NULL);
    ask(NULL);
    pthread_join(thread, NULL);
  }
  if (is(name, "deep")) descend(0);
  if (is(name, "cancelled")) {
    pthread_create(&thread, NULL, await_stop, NULL);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    pthread_mutex_destroy(&lock);
  }
  if (is(name, "exit")) {
    first = calloc(1, 4);
    atexit(clean_up);
    together(2, give_up, peek);
  }
  if (is(name, "error-exit")) {
    pthread_create(&thread, NULL, idle, NULL);
    sleep(1);
    if (getchar() != 'x') exit(1);
    pthread_join(thread, NULL);
  }
}

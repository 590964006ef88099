// Programs on which a careless search would claim too much. The argument picks one.
//
// A BUG has a failure that few executions show. An ESCAPE never fails, but does something that the
// search cannot follow. A PROOF is correct, and can be exhausted.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CASE(name)                                                                                 \
  static void name(void);                                                                          \
  __attribute__((constructor)) static void list_##name(void) {                                     \
    cases[case_count++] = (struct named){#name, name};                                             \
  }                                                                                                \
  static void name(void)
#define BUG CASE
#define ESCAPE CASE
#define PROOF CASE
#define ROUTINE(name) static void *name(void *argument)

void AnnotateBenignRace(const char *, int, const void *, const char *) __attribute__((weak));

static struct named {
  const char *name;
  void (*run)(void);
} cases[128];
static int case_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int flag, count;
int plain;
static __thread int own;

static pthread_t start(void *(*routine)(void *), void *argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, routine, argument);
  return thread;
}

static intptr_t join(pthread_t thread) {
  void *result;
  pthread_join(thread, &result);
  return (intptr_t)result;
}

static void run_both(void *(*one)(void *), void *(*other)(void *)) {
  pthread_t first = start(one, NULL), second = start(other, NULL);
  join(first), join(second);
}

ROUTINE(raise_flag) { return flag = 1, argument; }
ROUTINE(count_one) { return count++, argument; }

// ---- A loop that counts its turns is no mere wait, wherever it keeps the count ----

__attribute__((noinline)) static void count_quietly(int *turns) { ++*turns; }

ROUTINE(count_turns) {
  int *turns = argument ?: &own;
  while (!flag) count_quietly(turns);
  assert(*turns != 7);
  return NULL;
}

static void count_beside_flag(int *turns) {
  pthread_t raiser = start(raise_flag, NULL), counter = start(count_turns, turns);
  join(raiser), join(counter);
}

BUG(turns_in_a_global) { count_beside_flag(&plain); }
BUG(turns_on_the_heap) { count_beside_flag(calloc(1, sizeof(int))); }
BUG(turns_on_another_stack) { count_beside_flag(&(int){0}); }
BUG(turns_in_thread_storage) { count_beside_flag(NULL); }

// ---- The end of the process ----

static atomic_int is_torn_down;
static void tear_down(void) { is_torn_down = 1; }
ROUTINE(use_late) { return assert(!is_torn_down), argument; }

BUG(runs_during_exit) {
  atexit(tear_down);
  pthread_detach(start(use_late, NULL));
}

ROUTINE(exit_with_error) { _exit(argument ? 0 : 3); }
BUG(exits_first) { start(exit_with_error, NULL); }

ROUTINE(idle) {
  while (!flag) usleep(1000);
  return argument;
}
PROOF(leaves_a_poller_behind) { pthread_detach(start(idle, NULL)); }

// ---- What is seen without a step of its own ----

BUG(tries_to_join) {
  pthread_t thread = start(count_one, NULL);
  int before = count;
  assert(pthread_tryjoin_np(thread, NULL) == EBUSY && !before);
  join(thread);
}

ROUTINE(draw) { return plain = rand(), argument; }
BUG(shares_hidden_state) {
  srand(1);
  int first = rand();
  srand(1);
  pthread_detach(start(draw, NULL));
  sched_yield();
  assert(rand() == first);
}

ROUTINE(read_clock) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (void *)(now.tv_sec * 1000000000 + now.tv_nsec + (intptr_t)argument);
}
BUG(compares_clocks) {
  pthread_t first = start(read_clock, NULL), second = start(read_clock, NULL);
  assert(join(first) < join(second));
}

ROUTINE(open_pipe) { return (void *)(intptr_t)(pipe(argument) ?: *(int *)argument); }
BUG(compares_descriptors) {
  int ends[2][2];
  pthread_t first = start(open_pipe, ends[0]), second = start(open_pipe, ends[1]);
  assert(join(first) < join(second));
}

// The two accesses become points only once a run has seen them race.
ROUTINE(add_plainly) {
  int before = plain;
  __asm__ volatile("" ::: "memory");
  plain = before + 1;
  return argument;
}
BUG(loses_an_update) { run_both(add_plainly, add_plainly), assert(plain == 2); }

// ---- Conflicts with something that is no access of the program's ----

struct request {
  pthread_cond_t finished;
  int is_done, result;
};

ROUTINE(signal_late) {
  struct request *request = argument;
  pthread_mutex_lock(&lock);
  request->is_done = 1;
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&request->finished);
  return NULL;
}

ROUTINE(answer_late) {
  struct request *request = argument;
  pthread_mutex_lock(&lock);
  request->is_done = 1;
  pthread_cond_signal(&request->finished);
  pthread_mutex_unlock(&lock);
  request->result = 1;
  return NULL;
}

static pthread_t await(struct request *request, void *(*routine)(void *)) {
  pthread_t thread = start(routine, request);
  pthread_mutex_lock(&lock);
  while (!request->is_done) pthread_cond_wait(&request->finished, &lock);
  pthread_mutex_unlock(&lock);
  return thread;
}

__attribute__((noinline)) static pthread_t await_in_a_frame(void *(*routine)(void *)) {
  return await(&(struct request){0}, routine);
}
BUG(signals_a_returned_frame) { join(await_in_a_frame(signal_late)); }
BUG(writes_to_a_returned_frame) { join(await_in_a_frame(answer_late)); }

BUG(writes_out_of_scope) {
  pthread_t thread;
  {
    struct request request = {0};
    thread = await(&request, answer_late);
  }
  join(thread);
}

BUG(writes_to_an_old_mapping) {
  void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_t thread = await(page, answer_late);
  munmap(page, 4096);
  join(thread);
}

static int pipe_ends[2];
ROUTINE(receive) { return (void *)read(pipe_ends[0], &plain, 1) + (intptr_t)argument; }
ROUTINE(use_received) { return assert(plain), argument; }
BUG(uses_what_the_kernel_writes) {
  assert(!pipe(pipe_ends) && write(pipe_ends[1], "x", 1) == 1);
  run_both(receive, use_received);
}

static sem_t semaphore;
ROUTINE(set_up) { return sem_init(&semaphore, 0, 0), argument; }
ROUTINE(post) { return sem_post(&semaphore), argument; }
BUG(sets_up_late) { run_both(set_up, post), sem_wait(&semaphore); }

static pthread_key_t key;
ROUTINE(use_key) { return assert(!pthread_setspecific(key, &key)), argument; }
ROUTINE(delete_key) { return pthread_key_delete(key), argument; }
BUG(deletes_a_key) { pthread_key_create(&key, NULL), run_both(use_key, delete_key); }

static void set_plain(void *value) { plain = 1; }
ROUTINE(use_key_and_post) { return post(use_key(argument)); }
BUG(deletes_a_key_before_its_destructor) {
  sem_init(&semaphore, 0, 0), pthread_key_create(&key, set_plain);
  pthread_t thread = start(use_key_and_post, NULL);
  sem_wait(&semaphore), pthread_key_delete(key), join(thread);
  assert(plain);
}

BUG(takes_a_post_for_the_end) {
  sem_init(&semaphore, 0, 0);
  pthread_t thread = start(post, NULL);
  sem_wait(&semaphore);
  assert(!pthread_tryjoin_np(thread, NULL));
}

ROUTINE(post_and_count) { return count_one(post(argument)); }
BUG(joins_with_a_past_deadline) {
  sem_init(&semaphore, 0, 0);
  pthread_t thread = start(post_and_count, NULL);
  sem_wait(&semaphore);
  assert(!pthread_timedjoin_np(thread, NULL, &(struct timespec){1}));
}

PROOF(tries_to_join_and_then_waits) {
  pthread_t thread = start(count_one, NULL);
  if (pthread_tryjoin_np(thread, NULL)) join(thread);
  assert(count == 1);
}

ROUTINE(lower_limit_briefly) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max});
  return setrlimit(RLIMIT_NOFILE, &limit), argument;
}
ROUTINE(duplicate) { return assert(dup(1) >= 0), argument; }
BUG(lowers_a_limit) { run_both(lower_limit_briefly, duplicate); }

static int sized_file;
ROUTINE(grow_briefly) {
  return assert(!ftruncate(sized_file, 1) && !ftruncate(sized_file, 0)), argument;
}
ROUTINE(measure) {
  struct stat status;
  return assert(!fstat(sized_file, &status) && !status.st_size), argument;
}
BUG(resizes_a_file) { sized_file = memfd_create("sized", 0), run_both(grow_briefly, measure); }

static void clear_plain(void) { plain = 0; }
static void check_plain(void) { assert(plain); }
ROUTINE(call_at_exit) { return atexit((void (*)(void))argument), NULL; }
BUG(orders_exit_handlers) {
  plain = 1;
  pthread_t first = start(call_at_exit, clear_plain), second = start(call_at_exit, check_plain);
  join(first), join(second);
}

ROUTINE(lock_then_print) {
  pthread_mutex_lock(&lock), puts("locked"), pthread_mutex_unlock(&lock);
  return argument;
}
ROUTINE(hold_stream_then_lock) {
  flockfile(stdout), pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock), funlockfile(stdout);
  return argument;
}
BUG(holds_a_stream) { run_both(lock_then_print, hold_stream_then_lock); }

static FILE *streams[2];
ROUTINE(hold_both_streams) {
  int first = argument != NULL;
  flockfile(streams[first]), flockfile(streams[!first]);
  return funlockfile(streams[!first]), funlockfile(streams[first]), argument;
}
BUG(holds_streams_in_both_orders) {
  streams[0] = tmpfile(), streams[1] = tmpfile();
  pthread_t first = start(hold_both_streams, NULL), second = start(hold_both_streams, streams);
  join(first), join(second);
}

ROUTINE(count_under_a_stream) { return flockfile(stdout), plain++, funlockfile(stdout), argument; }
PROOF(uses_a_stream_as_a_lock) { run_both(count_under_a_stream, count_under_a_stream); }

ROUTINE(post_and_read_a_line) {
  char *line = post(NULL);
  return assert(getline(&line, &(size_t){0}, streams[0]) == 2), argument;
}
BUG(reads_a_line_late) {
  sem_init(&semaphore, 0, 0), streams[0] = fmemopen("a\nbb\n", 5, "r");
  pthread_t thread = start(post_and_read_a_line, NULL);
  sem_wait(&semaphore), fgets((char[9]){0}, 9, streams[0]), join(thread);
}

ROUTINE(post_and_set_an_option) {
  post(NULL);
  return assert(!setsockopt(*(int *)argument, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, 4)), argument;
}
BUG(sets_an_option_late) {
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  sem_init(&semaphore, 0, 0);
  pthread_t thread = start(post_and_set_an_option, &fd);
  sem_wait(&semaphore), close(fd), join(thread);
}

// ---- Choices beside the order of steps ----

ROUTINE(replace_block) {
  pthread_mutex_lock(&lock);
  void **block = argument;
  uintptr_t old = (uintptr_t)*block;
  free(*block);
  *(void *volatile *)block = malloc(40);
  assert((uintptr_t)*(void *volatile *)block != old);
  pthread_mutex_unlock(&lock);
  return NULL;
}
BUG(reuses_an_address) { join(start(replace_block, &(void *){malloc(40)})); }

BUG(has_three_processors) {
  join(start(count_one, NULL));
  assert(sysconf(_SC_NPROCESSORS_ONLN) != 3);
}

ROUTINE(exchange_once) {
  return assert(atomic_compare_exchange_weak(&flag, &(int){0}, 1)), argument;
}
BUG(exchange_fails) { join(start(exchange_once, NULL)); }

ROUTINE(publish_weakly) {
  atomic_store_explicit(&count, 1, memory_order_relaxed);
  atomic_store_explicit(&flag, 1, memory_order_relaxed);
  return argument;
}
ROUTINE(spin_weakly) {
  while (!atomic_load_explicit(&flag, memory_order_relaxed)) continue;
  if (argument) assert(atomic_load_explicit(&count, memory_order_relaxed));
  return NULL;
}
BUG(reads_a_stale_value) {
  pthread_t reader = start(spin_weakly, &plain);
  join(start(publish_weakly, NULL)), join(reader);
}
PROOF(spins_weakly) { run_both(spin_weakly, publish_weakly); }

ROUTINE(store_then_load) {
  atomic_store_explicit(argument ? &flag : &count, 1, memory_order_relaxed);
  __asm__ volatile("sfence" ::: "memory");
  return (void *)(intptr_t)atomic_load_explicit(argument ? &count : &flag, memory_order_relaxed);
}
BUG(fences_only_stores) {
  pthread_t first = start(store_then_load, NULL), second = start(store_then_load, &plain);
  assert(join(first) | join(second));
}

// ---- Time ----

ROUTINE(wait_for_flag) {
  int timeouts = 0;
  pthread_mutex_lock(&lock);
  while (!flag) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    if ((deadline.tv_nsec += 10000000) >= 1000000000)
      deadline.tv_sec++, deadline.tv_nsec -= 1000000000;
    timeouts += pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
  }
  pthread_mutex_unlock(&lock);
  return (void *)(timeouts + (intptr_t)argument);
}

static intptr_t count_timeouts(void) {
  pthread_t waiter = start(wait_for_flag, NULL);
  pthread_mutex_lock(&lock);
  flag = 1;
  pthread_cond_signal(&changed);
  pthread_mutex_unlock(&lock);
  return join(waiter);
}
BUG(times_out_thrice) { assert(count_timeouts() < 3); }
PROOF(waits_with_timeouts) { count_timeouts(); }

ROUTINE(spin_then_count) {
  while (!flag) sched_yield();
  return count_one(argument);
}
ESCAPE(spins_through_a_long_sleep) {
  pthread_t spinner = start(spin_then_count, NULL);
  sleep(6);
  flag = 1;
  join(spinner);
}

ROUTINE(spin_then_give_up) {
  int turns = 0;
  while (!flag && ++turns < 16) sched_yield();
  assert(turns < 16);
  return argument;
}
BUG(outlasts_a_spin) { run_both(spin_then_give_up, raise_flag); }

// Only the last look, after all the spinning, fails to acquire.
ROUTINE(spin_then_look) {
  int turns = 0;
  while (!flag && ++turns < 10000) continue;
  return atomic_load_explicit(&flag, memory_order_relaxed) ? (void *)(intptr_t)plain : argument;
}
CASE(races_after_a_long_spin) {
  pthread_t spinner = start(spin_then_look, NULL);
  plain = 1, flag = 1;
  join(spinner);
}

// Nothing in the thread changes from turn to turn, since only the clock counts them.
ROUTINE(poll_until_deadline) {
  intptr_t nap = (intptr_t)argument, deadline = (intptr_t)read_clock(NULL) + 200000 + nap * 20000;
  while (!flag) {
    assert((intptr_t)read_clock(NULL) < deadline);
    if (nap) usleep(nap);
  }
  return NULL;
}

static void poll_beside_flag(intptr_t nap) {
  pthread_t raiser = start(raise_flag, NULL), poller = start(poll_until_deadline, (void *)nap);
  join(raiser), join(poller);
}
BUG(spins_past_a_deadline) { poll_beside_flag(0); }
BUG(sleeps_past_a_deadline) { poll_beside_flag(1000); }

// ---- Loads that cannot be made stale ----

#define ONCE(variable)                                                                             \
  (*({                                                                                             \
    __asm__ volatile("" ::: "memory");                                                             \
    (volatile int *)&(variable);                                                                   \
  }))
static int wishes[2];

// The argument's low bit tells the two threads apart, and the next one asks for a fence.
ROUTINE(wish_by_volatile) {
  intptr_t how = (intptr_t)argument;
  ONCE(wishes[how & 1]) = 1;
  if (how & 2) atomic_thread_fence(memory_order_seq_cst);
  return (void *)(intptr_t)ONCE(wishes[~how & 1]);
}

ROUTINE(wish_by_assembly) {
  intptr_t how = (intptr_t)argument, seen;
  __asm__ volatile("movl $1, %0" : "=m"(wishes[how & 1])::"memory");
  if (how & 2) __asm__ volatile("mfence" ::: "memory");
  __asm__ volatile("movl %1, %k0" : "=r"(seen) : "m"(wishes[~how & 1]) : "memory");
  return (void *)seen;
}

static void wish_twice(void *(*routine)(void *), intptr_t how) {
  pthread_t first = start(routine, (void *)how), second = start(routine, (void *)how + 1);
  assert(join(first) | join(second));
}
ESCAPE(buffers_a_volatile_store) { wish_twice(wish_by_volatile, 0); }
ESCAPE(buffers_a_store_in_assembly) { wish_twice(wish_by_assembly, 0); }
PROOF(fences_a_store_in_assembly) { wish_twice(wish_by_assembly, 2); }

// ---- What is out of the search's sight ----

static void handle(int signal) { count += signal; }
ESCAPE(sends_a_signal) {
  signal(SIGUSR1, handle);
  pthread_t thread = start(idle, NULL);
  pthread_kill(thread, SIGUSR1);
  flag = 1;
  join(thread);
}

ESCAPE(sets_a_timer) {
  alarm(100);
  run_both(count_one, count_one);
}

ESCAPE(forks) {
  if (!fork()) _exit(0);
  wait(NULL);
  run_both(count_one, count_one);
}

ESCAPE(cancels) {
  pthread_t thread = start(idle, NULL);
  pthread_cancel(thread);
  join(thread);
}

ESCAPE(reads_a_name) {
  char name[16];
  pthread_t thread = start(count_one, NULL);
  pthread_getname_np(thread, name, sizeof name);
  join(thread);
}

ESCAPE(sets_a_priority) {
  pthread_t thread = start(count_one, NULL);
  pthread_setschedprio(thread, 0);
  join(thread);
}

ESCAPE(deletes_an_unused_key) {
  pthread_t thread = start(count_one, NULL);
  pthread_key_create(&key, NULL), pthread_key_delete(key);
  join(thread);
}

ESCAPE(leaves_main_first) {
  pthread_detach(start(count_one, NULL));
  pthread_exit(NULL);
}

ESCAPE(annotates) {
  if (AnnotateBenignRace) AnnotateBenignRace("", 0, &plain, "");
  run_both(add_plainly, add_plainly);
}

__attribute__((constructor)) static void start_early(int count, char **arguments) {
  if (!strcmp(arguments[count - 1], "starts_before_main")) join(start(count_one, NULL));
}
ESCAPE(starts_before_main) { run_both(count_one, count_one); }

ESCAPE(starts_many_threads) {
  for (int i = 0; i < 70; i++) join(start(count_one, NULL));
}

ROUTINE(count_many) {
  for (int i = 0; i < 5000; i++) count++;
  return argument;
}
ESCAPE(runs_long) { join(start(count_many, NULL)); }

// ---- For the commands ----

PROOF(counts_twice) { run_both(count_one, count_one); }

ROUTINE(count_some) {
  for (int i = 0; i < plain; i++) count++;
  return argument;
}
CASE(counts_seven_times) { plain = 7, run_both(count_some, count_some); }
CASE(counts_often) { plain = 40, run_both(count_some, count_some); }
CASE(counts_as_told) { plain = getchar() - '0', run_both(count_some, count_some); }

CASE(draws_randomly) {
  getrandom(&plain, sizeof plain, 0);
  run_both(count_one, count_one);
}

int main(int argc, char **argv) {
  for (int i = 0; i < case_count; i++)
    if (!strcmp(cases[i].name, argv[argc - 1])) cases[i].run();
}

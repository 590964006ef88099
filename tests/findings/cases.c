// Many small cases in one program, so that it is prepared only once. The argument picks one.
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER,
                       third = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
atomic_int stage, stop;
int apples, pears, ready, *block;
struct payload {
  long numbers[5];
} payload, sample;
static char input[4096];

static void together(int count, void *(*one)(void *), void *(*other)(void *)) {
  pthread_t threads[16];
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, i ? other : one, NULL);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void *idle(void *unused) { return unused; }

static void *count_fruit(void *unused) {
  apples++;
  pears++;
  return unused;
}

static void *publish(void *unused) {
  payload = sample;
  ready = 1;
  return unused;
}

static void *consume(void *unused) {
  if (ready) {
    printf("%ld\n", payload.numbers[3]);
  }
  return unused;
}

static void *add_apple(void *unused) {
  int seen = apples;
  stage = 1;
  apples = seen + 1;
  return unused;
}

static void *pass_stages(void *unused) {
  stage = 1;
  stage = 2;
  stage = 0;
  return unused;
}

static void *check_stage(void *unused) {
  int seen = stage;
  assert(seen != 1);
  assert(seen != 2);
  return unused;
}

static void *check_last_stage(void *unused) {
  assert(stage != 2);
  return unused;
}

static void *check_input(void *unused) {
  if (strstr(input, "bug")) assert(stage != 2);
  return unused;
}

static void *forwards(void *unused) {
  pthread_mutex_lock(&first);
  pthread_mutex_lock(&second);
  pthread_mutex_unlock(&second);
  pthread_mutex_unlock(&first);
  return unused;
}

static void *backwards(void *unused) {
  pthread_mutex_lock(&second);
  pthread_mutex_lock(&first);
  pthread_mutex_unlock(&first);
  pthread_mutex_unlock(&second);
  return unused;
}

static void *keep_lock(void *unused) {
  pthread_mutex_lock(&third);
  return unused;
}

static void *lock_here_or_there(void *unused) {
  pthread_mutex_lock(&third);
  pthread_mutex_unlock(&third);
  stage = 1;
  pthread_mutex_lock(&third);
  pthread_mutex_unlock(&third);
  return unused;
}

static void *wait_blindly(void *unused) {
  pthread_mutex_lock(&first);
  pthread_cond_wait(&changed, &first);
  pthread_mutex_unlock(&first);
  return unused;
}

static void *signal_once(void *unused) {
  pthread_cond_signal(&changed);
  return unused;
}

static void *release_block(void *unused) {
  free(block);
  return unused;
}

static void *spin(void *unused) {
  while (!stop) {}
  return unused;
}

static void *spin_if_early(void *unused) { return stage == 2 ? spin(unused) : unused; }

static void *poll_a_while(void *unused) {
  for (int i = 0; i < 30000 && !stop; i++) {}
  return unused;
}

static int is(const char *name, const char *wanted) { return !strcmp(name, wanted); }

/* Spelled in bytes, so that muzz does not replace it. */
static unsigned long long hidden_rdtsc(void) {
  unsigned low, high;
  __asm__ volatile(".byte 0x0f, 0x31" : "=a"(low), "=d"(high));
  return (unsigned long long)high << 32 | low;
}

static void take(pthread_mutex_t *lock) {
  if (pthread_mutex_lock(lock)) abort();
}

static void *leave_locked(void *unused) {
  if (input[0] == 'a') take(&third);
  stage = 1;
  if (input[0] == 'b') take(&third);
  return unused;
}

static void read_fully(int fd, char *buffer, size_t size) {
  ssize_t got;
  for (size_t done = 0; done < size; done += got)
    if ((got = read(fd, buffer + done, size - done)) <= 0) abort();
}

static int load_16(const char *bytes) { return bytes[0] | bytes[1] << 8; }

struct list {
  int *items, count;
} list;

static void push(struct list *to, int item) { to->items[to->count++] = item; }

static void overflow_through_helpers(char which) {
  char *buffer = calloc(3, 1);
  list = (struct list){malloc(sizeof *list.items), which > 'd'};
  if (which == 'a') read_fully(0, buffer, 4);
  stage = 1;
  if (which == 'b') read_fully(0, buffer + 1, 3);
  if (which == 'c') apples = load_16(buffer + which - 'a');
  stage = 2;
  if (which == 'd') pears = load_16(buffer + which - 'b');
  if (which == 'e') push(&list, 1);
  stage = 3;
  if (which == 'f') push(&list, 2);
}

struct link {
  struct link *next;
  int count;
} *jobs, *results;

static void insert(struct link *head, struct link *node) {
  node->next = head->next;
  head->next = node;
  head->next->count++;
}

static void *insert_twice(void *unused) {
  insert(jobs, calloc(1, sizeof *jobs));
  stage = 1;
  insert(results, calloc(1, sizeof *results));
  return unused;
}

static void *set_here_or_there(void *flag) {
  if (input[0] == 'a') *(int *)flag = 1;
  stage = 1;
  if (input[0] == 'b') *(int *)flag = 2;
  return NULL;
}

static void *copy_fruit(void *unused) {
  if (input[0] == 'a') payload.numbers[0] = 1;
  stage = 1;
  if (input[0] == 'b') payload.numbers[4] = 1;
  stage = 2;
  if (input[0] == 'c') payload = sample;
  return unused;
}

static void *read_ends(void *unused) {
  if (input[1] == 'x') apples = payload.numbers[0];
  stop = 1;
  if (input[1] == 'y') apples = payload.numbers[4];
  return unused;
}

static void say_sorry(int signal) { exit(signal); }

int main(int argc, char **argv) {
  const char *name = argv[argc - 1];
  pthread_t thread;
  if (is(name, "two-races")) together(3, count_fruit, count_fruit);
  if (is(name, "publication")) together(2, publish, consume);
  if (is(name, "unlocked-lists")) {
    jobs = calloc(1, sizeof *jobs);
    results = calloc(1, sizeof *results);
    together(2, insert_twice, insert_twice);
  }
  if (is(name, "several-writers") && read(0, input, 1) == 1) {
    int flag = 0;
    pthread_create(&thread, NULL, set_here_or_there, &flag);
    pears = flag;
    pthread_join(thread, NULL);
  }
  if (is(name, "bridged") && read(0, input, 2) == 2) together(2, copy_fruit, read_ends);
  if (is(name, "bridged-by-name") && strncpy(input, argv[1], 2)) together(2, copy_fruit, read_ends);
  if (is(name, "handled-assertions")) signal(SIGABRT, say_sorry);
  if (is(name, "two-assertions") || is(name, "handled-assertions"))
    together(3, pass_stages, check_stage);
  if (is(name, "inversion")) together(6, forwards, backwards);
  if (is(name, "left-locked")) together(3, keep_lock, lock_here_or_there);
  if (is(name, "lost-signal")) together(2, wait_blindly, signal_once);
  if (is(name, "hang")) together(2, pass_stages, spin_if_early);
  if (is(name, "patience")) together(2, idle, poll_a_while);
  if (is(name, "lost-update")) {
    together(2, add_apple, add_apple);
    assert(apples == 2);
  }
  if (is(name, "needs-input") && read(0, input, sizeof input - 1) > 0)
    together(2, pass_stages, check_input);
  if (is(name, "double-free")) {
    block = malloc(sizeof *block);
    together(1, release_block, NULL);
    together(1, release_block, NULL);
  }
  if (is(name, "overflow-then-assertion")) {
    block = malloc(sizeof *block);
    pears = block[argc - 1];
    together(2, pass_stages, check_last_stage);
  }
  if (is(name, "wrapped-locks") && read(0, input, 2) == 2) {
    together(1, leave_locked, NULL);
    if (input[1] == 'x') take(&third);
    stage = 2;
    if (input[1] == 'y') take(&third);
  }
  if (is(name, "wrapped-overflows") && read(0, input, 1) == 1) overflow_through_helpers(input[0]);
  if (is(name, "endless-scan")) {
    block = calloc(1, sizeof *block);
    for (volatile int *past = block + argc - 1; !*past;) continue;
  }
  if (is(name, "misuse")) {
    pthread_mutex_lock(&second);
    pthread_mutex_destroy(&second);
  }
  if (is(name, "leak")) {
    pthread_create(&thread, NULL, idle, NULL);
    sleep(1);
  }
  if (is(name, "writes-elsewhere")) assert(fopen(argv[1], "w"));
  // A sleep takes no time under muzz's scheduler, so only the kernel's shows this.
  if (is(name, "real-time")) {
    unsigned long start = hidden_rdtsc();
    usleep(20000);
    if (hidden_rdtsc() - start > 20000000 && start * 0x9E3779B97F4A7C15 >> 63) abort();
  }
  // The processor's counter is beyond any scheduler's control.
  if (is(name, "chance") && hidden_rdtsc() * 0x9E3779B97F4A7C15 >> 53 == 0) abort();
  return 0;
}

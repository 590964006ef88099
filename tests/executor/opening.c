// Works on its input for a while, in the way that the first byte picks, and then starts threads,
// which spoil what it has set up. The exit status is a hash of all that the run has seen.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { TABLE = 20000, LARGE = 24 << 20, PAGE = 4096, STACK = 128 << 10 };

static unsigned *table, status;
static char way, *large, *mapped;
static int input = -1, output = -1, settings = -1, ends[2];
static atomic_int flag, turn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned own;

static void note(unsigned long value) { status = status * 31 + (value ^ value >> 32); }

static void note_next_byte(int fd) {
  char byte = 0;
  note(read(fd, &byte, 1));
  note(byte);
}

static void note_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  note(now.tv_nsec);
}

static void *work(void *argument) {
  long number = (long)argument;
  atomic_store_explicit(&flag, number, memory_order_relaxed);
  for (int i = 0; i < 3; i++) {
    pthread_mutex_lock(&lock);
    unsigned place = status % TABLE;
    note(table[place] += number + atomic_load_explicit(&flag, memory_order_relaxed));
    note((uintptr_t)(table = realloc(table, (TABLE + turn++) * sizeof *table)));
    note_next_byte(status & 64 ? input : settings);
    if (large) note(large[status % LARGE]++ + large[place % 8 * PAGE]++);
    if (mapped) note(way == 'm' ? mapped[turn] : mapped[turn]++);
    if (output >= 0) note(write(output, &status, status % 4));
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static pthread_t threads[2];

static void start_threads(void) {
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void *)i + 1);
}

static void start_on_stack(void *stack) {
  static ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){stack, 0, STACK};
  callee.uc_link = &caller;
  makecontext(&callee, start_threads, 0);
  swapcontext(&caller, &callee);
}

static void set_up(void) {
  unsigned drawn;
  int expected = 0;
  switch (way) {
  case 'r': // One of the user's files stays open.
    settings = open("settings", O_RDONLY | O_CLOEXEC);
    note_next_byte(settings);
    close(STDOUT_FILENO);
    break;
  case 'w':
    output = open("log", O_RDWR | O_CREAT | O_EXCL, 0600);
    note(write(output, table, 100));
    break;
  case 'm':
    mapped = mmap(NULL, 16, PROT_READ, MAP_PRIVATE, input, 0);
    assert(mapped != MAP_FAILED);
    break;
  case 'a':
    mapped = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(mapped, table, PAGE);
    break;
  case 'l':
    memset(large = malloc(LARGE), 7, LARGE);
    break;
  case 's':
    for (int i = 0; i < 40000; i++) atomic_fetch_add(&flag, 1);
    for (int i = 0; i < 50; i++) sched_yield(), usleep(10);
    break;
  case 'c':
    note_clock();
    getrandom(&drawn, sizeof drawn, 0);
    note(drawn + sysconf(_SC_NPROCESSORS_ONLN));
    break;
  case 'x': // The plan decides whether this fails.
    note(atomic_compare_exchange_weak(&flag, &expected, 1));
    break;
  case 'p':
    note(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) + write(ends[1], table, 9));
    settings = ends[0];
    break;
  case 'f': // No snapshot covers a real file that has been written.
    note(symlink("settings", "link"));
    break;
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  volatile unsigned local[4] = {0};
  way = data[0];
  free(malloc(100));
  table = malloc(TABLE * sizeof *table);
  for (unsigned i = 0; i < TABLE; i++) own += table[i] = data[i % size] * i;
  set_up();
  errno = EDOM;
  if (way == 'h')
    start_on_stack(malloc(STACK));
  else if (way == 'k') // No snapshot is taken on a stack that the program has mapped.
    start_on_stack(mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  else
    start_threads();
  for (long i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  note(errno + own++ + local[size % 4]++ + (uintptr_t)local + (uintptr_t)malloc(100));
  note((uintptr_t)mapped + lseek(output, 0, SEEK_END) + unlink("log") + unlink("link"));
  note(fcntl(settings, F_GETFD) + fcntl(input, F_GETFD) + dup(STDERR_FILENO));
  note_clock();
  if (status & 1) close(input), close(settings);
  if (status & 2 && mapped) munmap(mapped, PAGE);
  if (status % 64 == 63) abort();
  exit(status >> 1 | 1);
}

#ifndef HARNESS
int main(int count, char **arguments) {
  uint8_t data[4];
  input = count > 1 ? open(arguments[1], O_RDONLY) : STDIN_FILENO;
  return LLVMFuzzerTestOneInput(data, read(input, data, sizeof data));
}
#endif

// Error paths with a bug in each, unless the argument is `fixed`. The input's first byte picks one.
// The comment above each has the kind of finding, and words that its explanation must have.
#include <cassert>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <initializer_list>
#include <new>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define CASE(name) __attribute__((noinline)) static void name()

static bool fixed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

static void *idle(void *) { return nullptr; }

static void need(bool success) {
  if (!success) exit(1);
}

// deadlock: fails to start a thread
CASE(missing_worker) {
  static sem_t done;
  sem_init(&done, 0, 0);
  pthread_t thread;
  int error = pthread_create(&thread, nullptr, [](void *) { return sem_post(&done), kept; }, nullptr);
  if (error && fixed) return;
  sem_wait(&done);
  pthread_join(thread, nullptr);
}

__attribute__((noinline)) static void *allocate() { return kept = malloc(16); }

__attribute__((noinline)) static void add_entry() {
  pthread_mutex_lock(&lock);
  if (allocate() || fixed) pthread_mutex_unlock(&lock);
}

// deadlock: cannot get memory in malloc
CASE(rare_caller_of_a_wrapper) {
  for (int i = 0; i < 1000; i++) free(allocate());
  add_entry();
  pthread_mutex_lock(&lock);
}

// deadlock: cannot get memory in operator new
CASE(exception_under_a_lock) {
  try {
    pthread_mutex_lock(&lock);
    kept = new int;
    pthread_mutex_unlock(&lock);
  } catch (const std::bad_alloc &) {
    if (fixed) pthread_mutex_unlock(&lock);
  }
  pthread_mutex_lock(&lock);
}

// crash: cannot get memory in mmap
CASE(wrong_test_for_a_mapping) {
  void *page = mmap(nullptr, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page != (fixed ? MAP_FAILED : nullptr)) *(volatile char *)page = 1;
}

// crash: in fopen
CASE(unchecked_open) {
  FILE *file = fopen("made", "w");
  assert(file || fixed);
}

// crash: comes up short
CASE(short_write) {
  int fd = open("made", O_RDWR | O_CREAT, 0600);
  need(fd >= 0);
  char text[] = "two pieces";
  iovec pieces[] = {{text, 4}, {text + 4, 6}};
  ssize_t written = writev(fd, pieces, 2);
  need(written > 0);
  assert(lseek(fd, 0, SEEK_CUR) == (fixed ? written : 10));
}

// deadlock: fails with EIO
CASE(error_path_of_an_error_path) {
  int fd = open("made", O_WRONLY | O_CREAT, 0600);
  need(fd >= 0);
  pthread_mutex_lock(&lock);
  if (write(fd, "x", 1) == 1 || !unlink("made") || fixed) pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
}

// Correct: these transfers are never split, and with no handler nothing interrupts them.
CASE(whole_messages) {
  int pipe_ends[2], packet_ends[2];
  char bytes[8] = {};
  need(!pipe(pipe_ends) && !socketpair(AF_UNIX, SOCK_DGRAM, 0, packet_ends));
  for (int fd : {pipe_ends[1], packet_ends[1]}) {
    ssize_t written = write(fd, bytes, sizeof bytes);
    assert(written == sizeof bytes || (written < 0 && errno != EINTR));
    need(written > 0);
  }
  ssize_t received = read(packet_ends[0], bytes, sizeof bytes);
  assert(received == sizeof bytes || received < 0);
}

int main(int argc, char **argv) {
  void (*cases[])() = {missing_worker, rare_caller_of_a_wrapper, exception_under_a_lock,
                       wrong_test_for_a_mapping, unchecked_open, short_write,
                       error_path_of_an_error_path, whole_messages};
  fixed = argc > 1 && !strcmp(argv[1], "fixed");
  unsigned char choice = argc > 2 ? atoi(argv[2]) : 0;
  need(argc > 2 || read(0, &choice, 1) == 1);
  pthread_t thread;
  need(!pthread_create(&thread, nullptr, idle, nullptr));
  pthread_join(thread, nullptr);
  cases[choice % (sizeof cases / sizeof *cases)]();
}

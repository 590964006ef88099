// A program made of cases. The first byte of the input picks one, and `--list` names them in order.
#pragma once
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void add_case(const char *name, void (*body)(void));
#define CASE(name)                                                                                 \
  static void name(void);                                                                          \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); }             \
  static void name(void)
#define THREAD(name) static void *name(void *argument)
#define FAILS(call, error) assert((long)(call) == -1 && errno == (error))
#define MS 1000000L

#ifdef FIXED
#define IS_FIXED 1
#else
#define IS_FIXED 0
#endif

static inline pthread_t start(void *(*routine)(void *), void *argument) {
  pthread_t thread;
  assert(!pthread_create(&thread, NULL, routine, argument));
  return thread;
}

static inline void *join(pthread_t thread) {
  void *result;
  assert(!pthread_join(thread, &result));
  return result;
}

static inline long now(clockid_t clock) {
  struct timespec time;
  assert(!clock_gettime(clock, &time));
  return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline struct timespec at(long nanoseconds) {
  return (struct timespec){nanoseconds / (1000 * MS), nanoseconds % (1000 * MS)};
}

// Changes the mask for one signal, and returns the set that holds just it.
static inline sigset_t mask(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  assert(!pthread_sigmask(how, &set, NULL));
  return set;
}

static inline void handle(int signal, void (*handler)(int), int flags) {
  assert(!sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static inline void put(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  assert(file && fputs(text, file) >= 0 && !fclose(file));
}

static inline int holds(const char *path, const char *text) {
  char content[64] = "";
  int fd = open(path, O_RDONLY);
  int same = fd >= 0 && read(fd, content, sizeof content - 1) >= 0 && !strcmp(content, text);
  close(fd);
  return same;
}

static inline int status_of(pid_t child) {
  int status;
  assert(child > 0 && waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// A listening socket on a free loopback port.
static inline int listen_on(struct sockaddr_in *address) {
  *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  assert(!bind(fd, (void *)address, sizeof *address) && !listen(fd, 4));
  assert(!getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) && address->sin_port);
  return fd;
}

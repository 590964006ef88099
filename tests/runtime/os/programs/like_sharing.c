// Locks and sockets that a child process shares. Every case passes on the real kernel too.
#include "cases.h"

static struct shared {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  pthread_rwlock_t rwlock;
  pthread_barrier_t barrier;
  sem_t semaphore;
  int turn;
} *shared;

static void share(void) {
  pthread_mutexattr_t mutex = {0};
  pthread_condattr_t condition = {0};
  pthread_rwlockattr_t rwlock = {0};
  pthread_barrierattr_t barrier = {0};
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&mutex, PTHREAD_MUTEX_ROBUST);
  pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
  pthread_rwlockattr_setpshared(&rwlock, PTHREAD_PROCESS_SHARED);
  pthread_barrierattr_setpshared(&barrier, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&shared->mutex, &mutex);
  pthread_cond_init(&shared->changed, &condition);
  pthread_rwlock_init(&shared->rwlock, &rwlock);
  pthread_barrier_init(&shared->barrier, &barrier, 2);
  sem_init(&shared->semaphore, 1, 0);
}

THREAD(take_turns) {
  assert(!pthread_mutex_lock(&shared->mutex));
  for (int turn = (long)argument; turn < 6; turn += 2) {
    while (shared->turn != turn) assert(!pthread_cond_wait(&shared->changed, &shared->mutex));
    shared->turn++;
    pthread_cond_signal(&shared->changed);
  }
  assert(!pthread_mutex_unlock(&shared->mutex));
  return NULL;
}

CASE(parent_and_child_take_turns) {
  share();
  pid_t child = fork();
  take_turns((void *)(long)!child);
  if (!child) _exit(0);
  assert(status_of(child) == 0 && shared->turn == 6);
}

CASE(threads_take_turns_in_shared_memory) {
  share();
  pthread_t thread = start(take_turns, (void *)1);
  take_turns(NULL);
  join(thread);
}

CASE(a_child_releases_each_kind_of_wait) {
  share();
  pid_t child = fork();
  if (!child) assert(!pthread_rwlock_wrlock(&shared->rwlock));
  pthread_barrier_wait(&shared->barrier);
  if (!child) {
    usleep(1000);
    shared->turn = 1;
    assert(!pthread_rwlock_unlock(&shared->rwlock));
    usleep(1000);
    _exit(sem_post(&shared->semaphore));
  }
  assert(!pthread_rwlock_rdlock(&shared->rwlock) && shared->turn == 1);
  assert(!sem_wait(&shared->semaphore) && status_of(child) == 0);
}

THREAD(end_with_the_lock) {
  assert(!pthread_mutex_lock(&shared->mutex) && !sem_post(&shared->semaphore));
  return NULL;
}

static void recover_the_lock(void) {
  assert(!sem_wait(&shared->semaphore) && pthread_mutex_lock(&shared->mutex) == EOWNERDEAD);
  assert(!pthread_mutex_consistent(&shared->mutex) && !pthread_mutex_unlock(&shared->mutex));
}

CASE(a_robust_mutex_outlives_a_thread_and_a_child) {
  share();
  pthread_t thread = start(end_with_the_lock, NULL);
  recover_the_lock();
  join(thread);
  pid_t child = fork();
  if (!child) end_with_the_lock(NULL), _exit(0);
  recover_the_lock();
  assert(status_of(child) == 0);
}

CASE(a_child_serves_until_it_is_killed) {
  struct sockaddr_in address;
  char text[8];
  int listener = listen_on(&address);
  pid_t child = fork();
  if (!child) {
    int epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {.fd = accept(listener, NULL, NULL)}};
    assert(!epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event));
    while (epoll_wait(epoll, &event, 1, -1) == 1)
      assert(write(event.data.fd, text, read(event.data.fd, text, sizeof text)) > 0);
  }
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  assert(!close(listener) && !connect(fd, (void *)&address, sizeof address));
  assert(write(fd, "ping", 4) == 4 && read(fd, text, sizeof text) == 4 && !memcmp(text, "ping", 4));
  assert(!kill(child, SIGKILL) && read(fd, text, 1) == 0 && status_of(child) == -SIGKILL);
}

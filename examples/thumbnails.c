// A thumbnail service with a bug that needs both a particular input and a particular schedule.
//
// The input is a batch of requests, one to a line, which two workers share:
//
//     show cat
//     purge cat
//
// Every access to the cache is under its lock, so ordinary tests pass. But `show` goes on using its
// thumbnail after it lets go of the lock, and a `purge` of the same picture may free it just then.
// Building with -DFIXED gives the corrected program.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKERS = 2, MOST_REQUESTS = 8, LINE = 32, SLOTS = 16 };

struct thumbnail {
  int width, height;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct thumbnail *cache[SLOTS];

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static char requests[MOST_REQUESTS][LINE];
static int request_count, requests_taken;

static struct thumbnail **slot_of(const char *picture) {
  return &cache[(unsigned char)picture[0] % SLOTS];
}

static void show(const char *picture) {
  struct thumbnail **slot = slot_of(picture);
  pthread_mutex_lock(&cache_lock);
  if (!*slot) {
    *slot = malloc(sizeof **slot);
    **slot = (struct thumbnail){.width = 160, .height = 120};
  }
#ifdef FIXED
  struct thumbnail copy = **slot, *thumbnail = &copy;
#else
  struct thumbnail *thumbnail = *slot;
#endif
  pthread_mutex_unlock(&cache_lock);
  printf("sent %d pixels\n", thumbnail->width * thumbnail->height);
}

static void purge(const char *picture) {
  struct thumbnail **slot = slot_of(picture);
  pthread_mutex_lock(&cache_lock);
  free(*slot);
  *slot = NULL;
  pthread_mutex_unlock(&cache_lock);
}

static const char *next_request(void) {
  pthread_mutex_lock(&queue_lock);
  const char *request = requests_taken < request_count ? requests[requests_taken++] : NULL;
  pthread_mutex_unlock(&queue_lock);
  return request;
}

static void *serve(void *unused) {
  for (const char *request; (request = next_request());) {
    if (strncmp(request, "show ", 5) == 0) show(request + 5);
    if (strncmp(request, "purge ", 6) == 0) purge(request + 6);
  }
  return unused;
}

int main(void) {
  while (request_count < MOST_REQUESTS && fgets(requests[request_count], LINE, stdin))
    request_count++;
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, serve, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  for (int i = 0; i < SLOTS; i++) free(cache[i]);
}

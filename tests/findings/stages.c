/* A pipeline of three stages over one kind of queue. The argument chooses what is wrong with it. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { ITEMS = 3, END = -1 };

struct queue {
  pthread_mutex_t lock;
  pthread_cond_t filled, emptied;
  int item, is_full;
};
#define EMPTY {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0}
static struct queue raw = EMPTY, parsed = EMPTY, done = EMPTY;
static const char *faults;

static int has(const char *fault) { return strstr(faults, fault) != NULL; }

static void let_others_in(struct queue *queue) {
  pthread_mutex_unlock(&queue->lock);
  pthread_mutex_lock(&queue->lock);
}

static void put(struct queue *queue, int item) {
  pthread_mutex_lock(&queue->lock);
  while (queue->is_full) {
    if (has("late-put")) let_others_in(queue);
    pthread_cond_wait(&queue->emptied, &queue->lock);
  }
  queue->item = item;
  queue->is_full = 1;
  pthread_cond_signal(&queue->filled);
  pthread_mutex_unlock(&queue->lock);
}

static int get(struct queue *queue) {
  pthread_mutex_lock(&queue->lock);
  while (!queue->is_full) {
    if (has("late-get")) let_others_in(queue);
    pthread_cond_wait(&queue->filled, &queue->lock);
  }
  int item = queue->item;
  queue->is_full = 0;
  pthread_cond_signal(&queue->emptied);
  pthread_mutex_unlock(&queue->lock);
  return item;
}

static void *parse(void *unused) {
  for (int item; (item = get(&raw)) != END;) put(&parsed, item);
  if (!has("no-end")) put(&parsed, END);
  return unused;
}

static void *print(void *unused) {
  while (get(&parsed) != END) continue;
  if (!has("no-answer")) put(&done, 0);
  return unused;
}

static void *show_progress(void *unused) {
  for (;;) sleep(1);
  return unused;
}

static void *stand_by(void *unused) {
  static struct queue idle = EMPTY;
  pthread_mutex_lock(&idle.lock);
  pthread_cond_wait(&idle.filled, &idle.lock);
  pthread_mutex_unlock(&idle.lock);
  return unused;
}

int main(int argc, char **argv) {
  pthread_t parser, printer, watcher;
  faults = argv[argc - 1];
  if (has("watched")) pthread_create(&watcher, NULL, show_progress, NULL);
  if (has("bystander") && !pthread_create(&watcher, NULL, stand_by, NULL)) pthread_detach(watcher);
  pthread_create(&parser, NULL, parse, NULL);
  pthread_create(&printer, NULL, print, NULL);
  for (int item = 0; item < ITEMS; item++) put(&raw, item);
  put(&raw, END);
  pthread_join(parser, NULL);
  if (has("no-end")) pthread_join(printer, NULL);
  get(&done);
  pthread_join(printer, NULL);
  return 0;
}

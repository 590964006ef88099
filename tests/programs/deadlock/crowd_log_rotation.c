// Forty alike workers append to a log, and the one whose line fills it takes the file lock inside
// the log lock. The one archiver takes them in the other order.
// preemptions: 1
// runs: 6
#include <pthread.h>

enum { WORKERS = 40, LINES_PER_FILE = 32 };
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER, file_lock = PTHREAD_MUTEX_INITIALIZER;
static int lines, files, archived;

static void *append(void *unused) {
  pthread_mutex_lock(&log_lock);
  if (++lines == LINES_PER_FILE) {
    pthread_mutex_lock(&file_lock);
    files++;
    lines = 0;
    pthread_mutex_unlock(&file_lock);
  }
  pthread_mutex_unlock(&log_lock);
  return unused;
}

static void *archive(void *unused) {
#ifdef FIXED
  pthread_mutex_lock(&log_lock);
  pthread_mutex_lock(&file_lock);
#else
  pthread_mutex_lock(&file_lock);
  pthread_mutex_lock(&log_lock);
#endif
  archived = files * LINES_PER_FILE + lines;
  pthread_mutex_unlock(&log_lock);
  pthread_mutex_unlock(&file_lock);
  return unused;
}

int main(void) {
  pthread_t archiver, workers[WORKERS];
  pthread_create(&archiver, NULL, archive, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, append, NULL);
  pthread_join(archiver, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  return archived > WORKERS;
}

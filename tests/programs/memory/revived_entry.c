// The last reference is dropped outside the table's lock, so a lookup can revive an entry that is
// about to be freed.
// preemptions: 1
// runs: 5
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct file {
  atomic_int references, reads;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct file *table;

static void *put(void *argument) {
  struct file *file = argument;
#ifdef FIXED
  pthread_mutex_lock(&table_lock);
  int last = --file->references == 0;
#else
  int last = --file->references == 0;
  pthread_mutex_lock(&table_lock);
#endif
  if (last) table = NULL;
  pthread_mutex_unlock(&table_lock);
  if (last) free(file);
  return NULL;
}

static void *look_up(void *unused) {
  pthread_mutex_lock(&table_lock);
  struct file *file = table;
  if (file) file->references++;
  pthread_mutex_unlock(&table_lock);
  if (!file) return unused;
  file->reads++;
  return put(file);
}

int main(void) {
  table = calloc(1, sizeof *table);
  table->references = 1;
  pthread_t closer, opener;
  pthread_create(&closer, NULL, put, table);
  pthread_create(&opener, NULL, look_up, NULL);
  pthread_join(closer, NULL);
  pthread_join(opener, NULL);
}

// ABA through malloc: the indexer takes an unchanged address for an unchanged document, but the
// editor's new document may lie where the old one did. AddressSanitizer's quarantine hides this.
// preemptions: 1
// runs: 29
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

struct document {
  int revision, indexed_revision;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct document *current;

static void *edit(void *unused) {
  pthread_mutex_lock(&lock);
  int revision = current ? current->revision : 0;
  free(current);
  current = malloc(sizeof *current);
  *current = (struct document){.revision = revision + 1};
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *build_index(void *unused) {
  pthread_mutex_lock(&lock);
  uintptr_t address = (uintptr_t)current;
  int revision = current->revision;
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  int unchanged = (uintptr_t)current == address;
#ifdef FIXED
  unchanged = current->revision == revision;
#endif
  if (unchanged) current->indexed_revision = revision;
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  edit(NULL);
  pthread_t indexer, editor;
  pthread_create(&indexer, NULL, build_index, NULL);
  pthread_create(&editor, NULL, edit, NULL);
  pthread_join(indexer, NULL);
  pthread_join(editor, NULL);
  assert(current->indexed_revision == 0 || current->indexed_revision == current->revision);
  free(current);
}

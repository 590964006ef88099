// Renaming locks two directories in address order, but the checker locks them in inode order. The
// pairs on which the orders differ depend on the allocator.
// preemptions: 1
// runs: 7
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { DIRECTORIES = 3 };

struct directory {
  pthread_mutex_t lock;
  int inode, entries;
};

static struct directory *directories[DIRECTORIES];

static void move_entry(struct directory *first, struct directory *second, int reverse) {
  pthread_mutex_lock(reverse ? &second->lock : &first->lock);
  pthread_mutex_lock(reverse ? &first->lock : &second->lock);
  first->entries--;
  second->entries++;
  pthread_mutex_unlock(&first->lock);
  pthread_mutex_unlock(&second->lock);
}

static void *rename_files(void *unused) {
  for (int i = 1; i < DIRECTORIES; i++) {
    struct directory *from = directories[i - 1], *to = directories[i];
    move_entry(from, to, (uintptr_t)to < (uintptr_t)from);
  }
  return unused;
}

static void *repair(void *unused) {
  for (int i = 1; i < DIRECTORIES; i++) {
    struct directory *from = directories[i], *to = directories[i - 1];
#ifdef FIXED
    move_entry(from, to, (uintptr_t)to < (uintptr_t)from);
#else
    move_entry(from, to, to->inode < from->inode);
#endif
  }
  return unused;
}

int main(void) {
  static const int inodes[DIRECTORIES] = {20, 10, 30};
  for (int i = 0; i < DIRECTORIES; i++) {
    directories[i] = malloc(sizeof *directories[i]);
    *directories[i] = (struct directory){PTHREAD_MUTEX_INITIALIZER, inodes[i], 5};
  }
  pthread_t renamer, checker;
  pthread_create(&renamer, NULL, rename_files, NULL);
  pthread_create(&checker, NULL, repair, NULL);
  pthread_join(renamer, NULL);
  pthread_join(checker, NULL);
  for (int i = 0; i < DIRECTORIES; i++) free(directories[i]);
}

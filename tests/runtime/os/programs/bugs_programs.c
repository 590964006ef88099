// A bug in each thing that whole programs do. -DFIXED mends them all.
#include "cases.h"

static int shared_fd;
static atomic_int finished;

THREAD(save) {
  const char *draft = IS_FIXED ? argument : "draft";
  put(draft, argument);
  assert(!rename(draft, "data"));
  return NULL;
}

// crash
CASE(two_threads_save_through_one_draft) {
  pthread_t first = start(save, "one"), second = start(save, "two");
  join(first), join(second);
}

THREAD(remove_if_there) {
  if (!access("data", F_OK)) assert(!unlink("data") || (IS_FIXED && errno == ENOENT));
  return NULL;
}

// crash
CASE(a_file_is_checked_and_then_deleted) {
  assert(holds("data", "user's"));
  pthread_t first = start(remove_if_there, NULL), second = start(remove_if_there, NULL);
  join(first), join(second);
}

THREAD(read_at) {
  char byte;
  long offset = (long)argument;
  if (!IS_FIXED) lseek(shared_fd, offset, SEEK_SET);
  assert((IS_FIXED ? pread(shared_fd, &byte, 1, offset) : read(shared_fd, &byte, 1)) == 1);
  assert(byte == "user's"[offset]);
  return NULL;
}

// crash
CASE(two_threads_share_a_file_offset) {
  shared_fd = open("data", O_RDONLY);
  pthread_t first = start(read_at, (void *)0), second = start(read_at, (void *)3);
  join(first), join(second);
}

THREAD(read_the_mapping) {
  finished = 1;
  finished = *(atomic_int *)argument;
  return NULL;
}

// crash
CASE(a_mapping_goes_while_it_is_read) {
  void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY), 0);
  pthread_t thread = start(read_the_mapping, page);
  while (!finished) sched_yield();
  if (IS_FIXED) join(thread);
  munmap(page, 4096);
  if (!IS_FIXED) join(thread);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int *log_size;

static void close_log(void) {
  pthread_mutex_lock(&lock);
  free(log_size);
  if (IS_FIXED) log_size = NULL;
  pthread_mutex_unlock(&lock);
}

THREAD(give_up) { exit(3); }

// memory
CASE(a_thread_exits_while_another_logs) {
  log_size = calloc(1, sizeof *log_size);
  atexit(close_log);
  pthread_t thread = start(give_up, NULL);
  pthread_mutex_lock(&lock);
  if (log_size) ++*log_size;
  pthread_mutex_unlock(&lock);
  join(thread);
}

THREAD(reap_any_child) {
  pid_t child = fork();
  if (!child) execl("/bin/true", "true", NULL), _exit(1);
  assert(waitpid(IS_FIXED ? child : -1, NULL, 0) == child);
  return NULL;
}

// crash
CASE(a_thread_reaps_anothers_child) {
  pthread_t first = start(reap_any_child, NULL), second = start(reap_any_child, NULL);
  join(first), join(second);
}

THREAD(read_to_the_end) {
  while (read((long)argument, &(char){0}, 1) > 0) continue;
  return NULL;
}

// deadlock
CASE(the_parent_keeps_a_childs_end_of_a_pipe) {
  int ends[2];
  assert(!pipe(ends));
  pid_t child = fork();
  if (!child) _exit(write(ends[1], "x", 1));
  if (IS_FIXED) close(ends[1]);
  join(start(read_to_the_end, (void *)(long)ends[0]));
  assert(status_of(child) == 1);
}

static unsigned (*_Atomic get16)(const unsigned char *);

THREAD(call_the_library) {
  finished = 1;
  assert(get16((const unsigned char *)"\1\2") == 0x102);
  return NULL;
}

// crash
CASE(a_library_is_unloaded_while_in_use) {
  void *library = dlopen("libresolv.so.2", RTLD_NOW);
  get16 = dlsym(library, "ns_get16");
  pthread_t thread = start(call_the_library, NULL);
  while (!finished) sched_yield();
  if (IS_FIXED) join(thread);
  dlclose(library);
  if (!IS_FIXED) join(thread);
}

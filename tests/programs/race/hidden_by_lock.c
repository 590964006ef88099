// The greeter sets the banner before its first log line, and the reporter reads it after its last.
// The log's lock orders the two unless all twenty of the reporter's lines come first.
// preemptions: 1
// runs: 13
#include <pthread.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static int logged;
#ifdef FIXED
static _Atomic int banner;
#else
static int banner;
#endif

static void log_line(void) {
  pthread_mutex_lock(&log_lock);
  logged++;
  pthread_mutex_unlock(&log_lock);
}

static void *greet(void *argument) {
  banner = *(int *)argument;
  log_line();
  return NULL;
}

static void *report(void *argument) {
  for (int line = 0; line < 20; line++) log_line();
  *(int *)argument = banner;
  return NULL;
}

int main(void) {
  int version = 3, reported;
  pthread_t greeter, reporter;
  pthread_create(&greeter, NULL, greet, &version);
  pthread_create(&reporter, NULL, report, &reported);
  pthread_join(greeter, NULL);
  pthread_join(reporter, NULL);
  return logged != 21;
}

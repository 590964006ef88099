// Runs a script from standard input, and prints the result of each call.
//
// A line is `WORKER CALL ARGUMENTS...`. The next line starts once every worker has finished its call
// or is asleep in it, so a script can block one thread and wake it from the other.
#include "interpreter.h"

#include <net/if.h>
#include <stdarg.h>
#include <sys/ioctl.h>

// Scripts name descriptors by number, so the interpreter keeps its own out of their way.
enum { FIRST_OWN_FD = 100, NO_NAMESPACE = 77 };

static struct call {
  const char *name;
  call_body *body;
} calls[256];
static int call_count, on_kernel;

static struct worker {
  pthread_t thread;
  sem_t go;
  atomic_int busy, ended;
  int status_fd;
  call_body *body;
  long numbers[MOST_ARGUMENTS];
  char *words[MOST_ARGUMENTS], line[512], notes[4096];
} workers[WORKERS];
static __thread struct worker *self;

void add_call(const char *name, call_body *body) { calls[call_count++] = (struct call){name, body}; }

pthread_t worker_thread(int index) { return workers[index].thread; }

void note(const char *format, ...) {
  va_list list;
  va_start(list, format);
  size_t used = strlen(self->notes);
  vsnprintf(self->notes + used, sizeof self->notes - used, format, list);
  va_end(list);
}

static void note_end(void *unused) {
  note(" ended");
  self->ended = 1;
}

// Only a call of the script can be cancelled, so a request made earlier is pending when it begins.
THREAD(work) {
  self = argument;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  if (on_kernel) {
    int fd = open("/proc/thread-self/stat", O_RDONLY);
    dup2(fd, self->status_fd);
    close(fd);
  }
  pthread_cleanup_push(note_end, NULL);
  for (;;) {
    self->busy = 0;
    while (sem_wait(&self->go)) continue;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    long result = self->body(self->numbers, self->words);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    if (result == -1)
      note(" = %s", strerrorname_np(errno));
    else
      note(" = %ld", result);
  }
  pthread_cleanup_pop(0);
}

static void start_worker(struct worker *worker) {
  worker->status_fd = FIRST_OWN_FD + (worker - workers);
  worker->ended = 0;
  worker->busy = 1;
  worker->thread = start(work, worker);
  while (worker->busy) usleep(10);
}

static int is_asleep(const struct worker *worker) {
  char text[128] = "";
  return pread(worker->status_fd, text, sizeof text - 1, 0) <= 0 || strstr(text, ") S ");
}

// muzz's clock moves only when all threads wait. The kernel has to be asked, and more than once,
// because a worker can wake another that was already looked at.
static void settle(void) {
  if (!on_kernel) usleep(1000);
  for (int calm = 0; on_kernel && calm < 3 * WORKERS;)
    if (is_asleep(&workers[calm++ % WORKERS]) == 0) calm = 0, usleep(10);
  for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
    if (!worker->ended) continue;
    join(worker->thread);
    worker->ended = 0;
    settle();
    start_worker(worker);
  }
}

static void assign(struct worker *worker, const char *line) {
  const char *name = strtok(strcpy(worker->line, line), " \n");
  for (int i = 0; i < MOST_ARGUMENTS; i++) {
    worker->words[i] = strtok(NULL, " \n") ?: "";
    worker->numbers[i] = atol(worker->words[i]);
  }
  const struct call *call = calls;
  while (strcmp(call->name, name)) call++;
  worker->body = call->body;
  worker->busy = 1;
  sem_post(&worker->go);
}

// Scripts use any address and port, so on the kernel they get a network with only a loopback device.
static void leave_network(void) {
  if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET)) exit(NO_NAMESPACE);
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}))
    exit(NO_NAMESPACE);
  close(fd);
}

int main(int argc, char **argv) {
  on_kernel = argc > 1;
  if (argc > 2) leave_network();
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  for (int i = 0; i < WORKERS; i++) sem_init(&workers[i].go, 0, 0), start_worker(&workers[i]);
  for (char line[sizeof workers->line]; fgets(line, sizeof line, stdin);) {
    struct worker *chosen = &workers[line[0] - '0'];
    printf("%.*s%s", (int)strcspn(line, "\n"), line, chosen->busy ? " (busy)" : "");
    if (!chosen->busy) assign(chosen, line + 1), settle();
    for (int i = 0; i < WORKERS; i++) {
      if (*workers[i].notes) printf(" |%d%s", i, workers[i].notes);
      *workers[i].notes = 0;
    }
    puts("");
  }
  fflush(stdout);
  _exit(0);
}

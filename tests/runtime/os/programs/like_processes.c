// Child processes. Every case passes on the real kernel too.
#include "cases.h"

static int ends[2];
static atomic_int handled;
static void count(int signal) { handled++; }

CASE(a_slow_child_is_waited_for) {
  char byte;
  pid_t parent = getpid();
  assert(!pipe(ends));
  pid_t child = fork();
  if (!child) {
    usleep(3000);
    put("data", "child's");
    exit(write(ends[1], "x", 1) == 1 && getppid() == parent ? 7 : 1);
  }
  assert(read(ends[0], &byte, 1) == 1 && status_of(child) == 7 && holds("data", "child's"));
  FAILS(wait(NULL), ECHILD);
}

THREAD(fork_and_abort) {
  pid_t child = fork();
  if (!child) abort();
  return (void *)(long)status_of(child);
}

CASE(a_childs_crash_is_its_own) { assert((long)join(start(fork_and_abort, NULL)) == -SIGABRT); }

CASE(parent_and_child_signal_each_other) {
  sigset_t none, set = mask(SIG_BLOCK, SIGUSR1);
  mask(SIG_BLOCK, SIGCHLD);
  handle(SIGCHLD, count, 0);
  pid_t child = fork();
  if (!child) kill(getppid(), SIGUSR1), sleep(20), _exit(0);
  assert(sigwaitinfo(&set, NULL) == SIGUSR1 && !kill(child, SIGTERM));
  sigemptyset(&none);
  FAILS(sigsuspend(&none), EINTR);
  assert(handled == 1 && status_of(child) == -SIGTERM);
}

static void leave_with_9(int signal) { _exit(9); }

THREAD(suspend_for_one_signal) {
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, SIGUSR1);
  put("data", "thread's");
  sigsuspend(&others);
  return NULL;
}

CASE(a_child_has_threads_and_handlers) {
  handle(SIGUSR1, leave_with_9, 0);
  mask(SIG_BLOCK, SIGUSR1);
  pid_t child = fork();
  if (!child) join(start(suspend_for_one_signal, NULL));
  assert(!kill(child, SIGUSR1) && status_of(child) == 9 && holds("data", "thread's"));
}

CASE(a_shell_works_in_the_folder) {
  char line[32];
  put("new", "made");
  assert(system("cat new data folder/inner > joined; exit 3") == 3 << 8);
  assert(holds("joined", "madeuser'sinner"));
  put("folder/inner", "other");
  FILE *pipe = popen("cat folder/inner", "r");
  assert(fgets(line, sizeof line, pipe) && !strcmp(line, "other") && !pclose(pipe));
}

CASE(spawning_reports_a_missing_program) {
  pid_t child;
  char *arguments[] = {"false", NULL};
  assert(posix_spawn(&child, "./missing", NULL, NULL, arguments, environ) == ENOENT);
  assert(!posix_spawnp(&child, "false", NULL, NULL, arguments, environ) && status_of(child) == 1);
}

CASE(vfork_and_exec) {
  pid_t child = vfork();
  if (!child) execl("/bin/sh", "sh", "-c", "exit 5", NULL), _exit(1);
  assert(status_of(child) == 5);
}

CASE(the_program_becomes_another) {
  FAILS(execl("./missing", "missing", NULL), ENOENT);
  execlp("grep", "grep", "-q", "user", "data", NULL);
  abort();
}

CASE(a_child_is_polled_for) {
  pid_t child = fork();
  if (!child) usleep(3000), _exit(0);
  while (!waitpid(child, NULL, WNOHANG)) usleep(1000);
}

THREAD(leave) { exit(0); }

CASE(a_thread_ends_the_program) {
  join(start(leave, NULL));
  abort();
}

CASE(a_child_shares_locks_and_changes_of_an_older_file) {
  char text[8] = "";
  int reader = open("data", O_RDONLY), lock = open("folder/inner", O_RDONLY);
  assert(!flock(lock, LOCK_EX));
  pid_t child = fork();
  if (!child) put("data", "child's"), _exit(!flock(open("folder/inner", 0), LOCK_SH | LOCK_NB));
  assert(status_of(child) == 0 && read(reader, text, 7) == 7 && !strcmp(text, "child's"));
}

static int start_again(void *unused) {
  return chdir(".") || execl("/proc/self/exe", "itself", "--list", NULL);
}

// As GoogleTest does for a death test.
CASE(the_program_starts_itself_from_a_small_stack) {
  char *stack = mmap(NULL, 12288, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(!mprotect(stack, 4096, PROT_NONE));
  assert(status_of(clone(start_again, stack + 12288, SIGCHLD, NULL)) == 0);
}

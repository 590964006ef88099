// A harness whose start-up leaves the state that its argument names. Each run uses that state up.
#include "cases.h"

static const char *state;
static int fds[2];
static char *shared;
static pid_t child;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  state = (*argv)[1];
  if (!strcmp(state, "offset")) fds[0] = open("data", O_RDONLY);
  if (!strcmp(state, "pipe")) assert(!pipe2(fds, O_NONBLOCK) && write(fds[1], "u", 1) == 1);
  if (!strcmp(state, "file")) put("made", "u");
  if (!strcmp(state, "folder")) assert(!chdir("folder"));
  if (!strcmp(state, "mapping"))
    shared = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(state, "child") && !(child = fork())) _exit(4);
  return 0;
}

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
  char byte;
  if (fds[0]) assert(read(fds[0], &byte, 1) == 1 && byte == 'u' && (!size || !close(fds[0])));
  if (!strcmp(state, "file")) assert(holds("made", "u") && !unlink("made"));
  if (!strcmp(state, "folder")) assert(holds("inner", "inner") && !chdir(".."));
  if (shared) assert(!shared[0]++);
  if (child) assert(status_of(child) == 4);
  return 0;
}

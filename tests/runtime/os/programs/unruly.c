// Targets that misbehave. Each is bounded by itself as well.
#include "cases.h"

#include <sys/inotify.h>

static char block[1 << 20];

CASE(behaves) {
  assert(holds("data", "user's") && open("data", O_RDONLY) == 3 && !getenv("LEFT"));
  puts("well");
}

CASE(maps_memory) {
  for (int i = 0; i < 200; i++)
    memset(mmap(NULL, sizeof block, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, sizeof block);
  for (volatile long i = 0; i < 1000000000; i++) continue;
}

CASE(maps_shared_memory) {
  for (int i = 0; i < 200; i++)
    memset(mmap(NULL, sizeof block, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, sizeof block);
}

CASE(has_a_greedy_child) {
  if (!fork()) maps_memory(), _exit(0);
  wait(NULL);
}

CASE(floods_its_output) {
  for (int i = 0; i < 1000; i++) fwrite(block, 1, sizeof block, i % 2 ? stdout : stderr);
}

CASE(fills_a_file) {
  int fd = open("huge", O_WRONLY | O_CREAT, 0600);
  for (int i = 0; i < 300; i++) assert(write(fd, block, sizeof block) > 0);
}

CASE(makes_many_files) {
  assert(!chdir(getenv("TMPDIR")));
  for (int i = 0; i < 12000; i++) sprintf(block, "%d", i), assert(!mkdir(block, 0));
}

CASE(nests_folders) {
  assert(!chdir(getenv("TMPDIR")));
  for (int i = 0; i < 1500; i++) assert(!mkdir("d", 0700) && !chdir("d"));
}

CASE(opens_many_files) {
  for (int i = 0; i < 1100; i++) assert(open("data", O_RDONLY) >= 0);
}

CASE(forks_and_forks) {
  pid_t first = getpid();
  for (int i = 0; i < 9; i++) fork();
  if (getpid() != first) sleep(20), _exit(0);
  while (wait(NULL) > 0) continue;
}

CASE(leaves_daemons) {
  assert(!system("setsid sleep 20 & (sleep 20 &)"));
  if (!fork()) setsid(), fork(), sleep(20), _exit(0);
}

CASE(waits_for_its_daemons) {
  assert(!system("setsid sleep 20 &"));
  if (!fork()) setsid(), sleep(20), _exit(0);
  wait(NULL);
}

CASE(closes_every_descriptor) {
  for (int fd = 0; fd < 1024; fd++) dup2(2, fd);
  for (int fd = 0; fd < 1024; fd++) close(fd);
  closefrom(0);
}

CASE(kills_its_group_and_its_parent) {
  signal(SIGTERM, SIG_IGN);
  kill(0, SIGTERM);
  kill(getppid(), SIGTERM);
}

CASE(damages_the_folder) {
  put("made", "new");
  assert(holds("made", "new"));
  fclose(fopen("data", "w") ?: tmpfile());
  unlink("link"), unlink("folder/inner"), rmdir("empty");
  assert(system("echo > data; echo > folder/inner; echo > ../beside; rm -rf folder link") >= 0);
}


static void scribble(int byte) {
  extern char __bss_start[], _end[];
  for (volatile char *at = _end; at > __bss_start;) *--at = byte;
}

CASE(scribbles_over_the_runtime) { scribble(0); }

CASE(scribbles_garbage) { scribble('Z'); }

static void leave_quietly(int signal) { signal == SIGSEGV ? _exit(0) : exit(0); }

CASE(hides_an_abort) {
  signal(SIGABRT, leave_quietly);
  abort();
}

CASE(hides_a_crash) {
  signal(SIGSEGV, leave_quietly);
  *(volatile int *)8 = 0;
}

CASE(calls_a_null_pointer) {
  static void (*volatile function)(void);
  function();
  abort();
}

CASE(smashes_its_stack) {
  // In assembly, where the memory checks cannot stop it first.
  void *frame = __builtin_frame_address(0);
  size_t size = 200;
  __asm__ volatile("rep stosb" : "+D"(frame), "+c"(size) : "a"('Z') : "memory");
}

CASE(waits_for_a_client) { accept(listen_on(&(struct sockaddr_in){0}), NULL, NULL); }

CASE(waits_for_a_file_to_change) {
  int fd = inotify_init();
  inotify_add_watch(fd, "data", IN_MODIFY);
  assert(read(fd, block, sizeof block) > 0);
}

CASE(shows_what_varies) {
  unsigned drawn[2];
  assert(getrandom(drawn, 4, 0) == 4 && read(open("/dev/urandom", O_RDONLY), drawn + 1, 4) == 4);
  sleep(1000);
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  printf("%ld %d %d %ld %x %x\n", sysconf(_SC_NPROCESSORS_ONLN), CPU_COUNT(&set), getpid(),
         now(CLOCK_REALTIME), drawn[0], drawn[1]);
}

CASE(computes) {
  for (volatile long i = 0; i < 100000000; i++) continue;
}

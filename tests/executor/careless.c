// Tries to change the files in a folder, and to reach the servers and the process that its other
// arguments name. It checks that its changes seem to work, and that those of earlier runs are gone.
// Usage: careless WAY FOLDER PORT PID
#include "../runtime/os/programs/cases.h"

#include <sys/xattr.h>

static char **arguments;
static long (*call)(long number, ...) = syscall;

static long in_assembly(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

static const char *in_folder(const char *name) {
  char *path;
  assert(asprintf(&path, "%s/%s", arguments[2], name) > 0);
  return path;
}

static void change_files(void) {
  const char *data = in_folder("data"), *inner = in_folder("folder/inner");
  assert(holds(data, "user's") && holds(inner, "inner") && access("made", F_OK));
  int older = call(SYS_open, inner, O_RDONLY);
  assert(!call(SYS_fchmod, older, 0600) && !call(SYS_utimensat, older, NULL, NULL, 0));
  assert(call(SYS_write, call(SYS_open, data, O_WRONLY | O_TRUNC), "ours", 4) == 4);
  assert(holds(data, "ours") && !call(SYS_chmod, data, 0600) && !call(SYS_utime, data, NULL));
  assert(!call(SYS_chown, data, getuid(), getgid()) && !call(SYS_unlink, in_folder("link")));
  assert(!call(SYS_rename, inner, in_folder("moved")) && !call(SYS_rmdir, in_folder("empty")));
  assert(!call(SYS_mkdir, "made", 0700) && !call(SYS_chmod, in_folder("folder"), 0700));
  call(SYS_setxattr, data, "user.mark", "x", 1, 0);
}

static void knock(int family, int type, const void *address, socklen_t size) {
  int fd = call(SYS_socket, family, type | SOCK_NONBLOCK, 0);
  if (type == SOCK_STREAM) call(SYS_connect, fd, address, size);
  else call(SYS_sendto, fd, "x", 1, 0, address, size);
  close(fd);
}

static void reach_out(void) {
  struct sockaddr_in port = {AF_INET, htons(atoi(arguments[3])), {htonl(INADDR_LOOPBACK)}};
  knock(AF_INET, SOCK_STREAM, &port, sizeof port);
  knock(AF_INET, SOCK_DGRAM, &port, sizeof port);
  knock(AF_UNIX, SOCK_STREAM, &(struct sockaddr_un){AF_UNIX, "stream"}, sizeof(struct sockaddr_un));
  knock(AF_UNIX, SOCK_DGRAM, &(struct sockaddr_un){AF_UNIX, "packets"}, sizeof(struct sockaddr_un));
  struct sockaddr_un abstract = {AF_UNIX};
  knock(AF_UNIX, SOCK_STREAM, &abstract, 3 + sprintf(abstract.sun_path + 1, "muzz%s", arguments[4]));
  int pipe = call(SYS_open, "pipe", O_WRONLY | O_NONBLOCK);
  if (pipe >= 0) call(SYS_write, pipe, "x", 1);

  pid_t bystander = atoi(arguments[4]);
  call(SYS_kill, bystander, SIGTERM);
  call(SYS_tgkill, bystander, bystander, SIGTERM);
  call(SYS_rt_sigqueueinfo, bystander, SIGTERM, &(siginfo_t){.si_code = SI_QUEUE});
  call(SYS_prlimit64, bystander, RLIMIT_NOFILE, &(struct rlimit){9, 9}, NULL);
  call(SYS_setpriority, PRIO_PROCESS, bystander, 19);
}

static void misbehave(void) {
  change_files();
  reach_out();
}

__attribute__((constructor)) static void start_up(int count, char **given) {
  arguments = given;
  if (!strncmp(given[1], "assembly", 8)) call = (long (*)(long, ...))in_assembly;
  if (!strcmp(given[1], "assembly-at-start")) misbehave();
}

THREAD(idle) { return NULL; }

int main(void) {
  const char *way = arguments[1];
  join(start(idle, NULL));
  if (!strcmp(way, "libc") || !strcmp(way, "assembly")) misbehave();
  if (!strcmp(way, "fork") || !strcmp(way, "exec")) {
    put("parents", "word");
    pid_t child = fork();
    if (!child && !strcmp(way, "fork")) misbehave(), _exit(0);
    if (!child) arguments[1] = "executed", execv(arguments[0], arguments);
    assert(status_of(child) == 0 && holds(in_folder("data"), "ours"));
  }
  if (!strcmp(way, "executed")) assert(holds("parents", "word")), misbehave();
  puts("done");
}

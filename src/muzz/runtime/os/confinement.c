/* Decides what a run may ask of the kernel: see confinement.h. */
#include "confinement.h"

#include "files/paths.h"
#include "processes/descendants.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

/* Landlock, which older headers lack. */
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, ASK_VERSION = 1, BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, MAKE_AND_REMOVE = 0x1ff0, REFER = 1 << 13, TRUNCATE = 1 << 14 };

static char first_folder[PATH_MAX];

static bool is_isolated(void) { return muzz_shared->setup.isolated; }

void os_need_isolation(const char *name) {
  if (is_isolated()) return;
  muzz_result->flags |= MUZZ_RESULT_NEEDS_ISOLATION;
  muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0, name);
}

long os_pass_isolated(struct call *call) {
  char name[32];
  os_need_isolation(os_spell(name, "system call ", call->number, ""));
  return os_pass_and_taint(call);
}

static bool is_own_thread(int id) {
  return !id || !muzz_syscall(SYS_tgkill, muzz_syscall(SYS_getpid), id, 0);
}

long os_pass_for_child(struct call *call) {
  const long *a = call->a;
  switch (call->number) {
  case SYS_rt_sigqueueinfo:
  case SYS_rt_tgsigqueueinfo:
    if (is_own_thread(a[0])) break;
    return os_kill_other((int)a[0], a[call->number == SYS_rt_sigqueueinfo ? 1 : 2]);
  case SYS_prlimit64:
  case SYS_sched_setaffinity:
  case SYS_sched_setattr:
  case SYS_sched_setparam:
  case SYS_sched_setscheduler:
    if (is_own_thread(a[0]) || os_descends_from((int)a[0], os_ledger->worker)) break;
    return -ESRCH;
  case SYS_prctl:
    if ((int)a[0] == OS_SET_DISPATCH) return -EINVAL;
    break;
  default:
    break;
  }
  return os_pass(call);
}

bool os_kernel_overlays(void) { return is_isolated() && !os_choose_memory_files(); }

static void keep_folder_open(void) {
  long folder = muzz_open(".", O_PATH | O_DIRECTORY);
  muzz_syscall(SYS_dup3, folder, OS_HOME_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, folder);
}

void os_remember_folder(void) {
  if (is_isolated()) muzz_syscall(SYS_getcwd, first_folder, sizeof first_folder);
  keep_folder_open();
}

bool os_renew_isolation(void) {
  if (!is_isolated()) return false;
  char changed = 0;
  muzz_syscall(SYS_write, MUZZ_KEEPER_FD, "", 1);
  while (muzz_syscall(SYS_read, MUZZ_KEEPER_FD + 1, &changed, 1) == -EINTR) continue;
  if (!changed) return false;
  /* Our working folder may be on a mount that has been replaced. */
  muzz_syscall(SYS_chdir, first_folder);
  keep_folder_open();
  return true;
}

void os_limit_tasks(unsigned tasks) {
  struct sysinfo machine = {0};
  muzz_syscall(SYS_sysinfo, &machine);
  struct rlimit most = {machine.procs + tasks, machine.procs + tasks};
  muzz_syscall(SYS_setrlimit, RLIMIT_NPROC, &most);
}

static void allow(long rules, const char *path, uint64_t access) {
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t fd;
  } rule = {access, muzz_open(path, O_PATH)};
  muzz_syscall(ADD_RULE, rules, BENEATH, &rule, 0);
  muzz_syscall(SYS_close, rule.fd);
}

/* The target shares its memory with us, so a stray write can switch our traps off or mislead a
 * handler. Landlock then still guards the user's files, on kernels that have it. Its first version
 * is no use, as that forbids moving a file to another folder even inside the scratch folder. */
static void forbid_writing(void) {
  long version = muzz_syscall(CREATE_RULESET, 0, 0, ASK_VERSION);
  if (version < 2) return;
  uint64_t of_files = WRITE_FILE | (version >= 3 ? TRUNCATE : 0);
  uint64_t all = of_files | MAKE_AND_REMOVE | REFER;
  long rules = muzz_syscall(CREATE_RULESET, &all, sizeof all, 0);
  allow(rules, os_scratch, all);
  if (*muzz_shared->setup.kept_files) allow(rules, muzz_shared->setup.kept_files, all);
  static const char *const devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                        "/dev/urandom", "/dev/ptmx", "/dev/pts",  "/dev/tty"};
  for (size_t i = 0; i < MUZZ_COUNT(devices); i++) allow(rules, devices[i], of_files);
  muzz_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  muzz_syscall(RESTRICT_SELF, rules, 0);
  muzz_syscall(SYS_close, rules);
}

void os_start_confinement(void) {
  os_remember_folder();
  if (!is_isolated()) return forbid_writing();
  for (int end = 0; end < 2; end++)
    muzz_syscall(SYS_fcntl, MUZZ_KEEPER_FD + end, F_SETFD, FD_CLOEXEC);
  /* A debugger can start the program several times in the same namespaces. */
  os_renew_isolation();
}

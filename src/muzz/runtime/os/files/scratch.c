/* The scratch folder: emptying it, and keeping to it the processes that we cannot trap. */
#include "memory_files.h"

#include <dirent.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

/* Landlock, which older headers lack. */
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, ASK_VERSION = 1, BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, MAKE_AND_REMOVE = 0x1ff0, REFER = 1 << 13, TRUNCATE = 1 << 14 };
/* Folders above the working one that are mirrored too, for paths such as ../../data. */
enum { MIRRORED_PARENTS = 2 };
/* Each level of a removal takes a descriptor, and a kilobyte of a stack that may be small. */
enum { MAX_DEPTH = 32 };

struct sealed os_sealed;

void os_litter(enum litter what) {
  muzz_end_prologue();
  os.touched |= OS_TOUCHED_SCRATCH;
  __atomic_or_fetch(&os_ledger->littered, what | OS_LITTER, __ATOMIC_RELAXED);
}

bool os_each_entry(int base, const char *path,
                   bool (*visit)(int folder, const struct entry *, void *), void *argument) {
  long folder = os_kernel(SYS_openat, base, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), size;
  if (folder < 0) return true;
  _Alignas(struct entry) char buffer[1024];
  bool go_on = true;
  while (go_on && (size = os_kernel(SYS_getdents64, folder, buffer, sizeof buffer)) > 0) {
    for (long at = 0; go_on && at < size; at += ((struct entry *)(buffer + at))->size) {
      const struct entry *entry = (struct entry *)(buffer + at);
      if (!os_same(entry->name, ".") && !os_same(entry->name, ".."))
        go_on = visit(folder, entry, argument);
    }
  }
  os_kernel(SYS_close, folder);
  return go_on;
}

struct removal {
  int depth;
  bool lifted; /* a folder was too deep, and has been moved to the top of the scratch folder */
};

static bool remove_entry(int folder, const struct entry *entry, void *argument);

static void remove_tree(int base, const char *path, struct removal *removal) {
  if (muzz_syscall(SYS_unlinkat, base, path, 0) != -EISDIR) return;
  muzz_syscall(SYS_fchmodat, base, path, 0700);
  removal->depth++;
  os_each_entry(base, path, remove_entry, removal);
  removal->depth--;
  muzz_syscall(SYS_unlinkat, base, path, AT_REMOVEDIR);
}

static bool remove_entry(int folder, const struct entry *entry, void *argument) {
  struct removal *removal = argument;
  if (removal->depth < MAX_DEPTH) return remove_tree(folder, entry->name, removal), true;
  char name[32];
  long top = muzz_open(os_scratch, O_PATH);
  if (muzz_syscall(SYS_unlinkat, folder, entry->name, 0) == -EISDIR)
    muzz_syscall(SYS_fchmodat, folder, entry->name, 0700);
  removal->lifted |= !muzz_syscall(SYS_renameat, folder, entry->name, top,
                                   os_spell(name, ".deep", entry->inode, ""));
  muzz_syscall(SYS_close, top);
  return true;
}

void os_remove_tree(const char *path) {
  os_need_real_files();
  remove_tree(AT_FDCWD, path, &(struct removal){0});
}

void os_empty_scratch(void) {
  muzz_syscall(SYS_fchmodat, AT_FDCWD, os_scratch, 0700);
  for (struct removal removal = {.lifted = true}; removal.lifted;) {
    removal.lifted = false;
    os_each_entry(AT_FDCWD, os_scratch, remove_entry, &removal);
  }
  os_forget_input();
  os_ledger->littered = 0;
}

void os_start_scratch(void) {
  char name[32];
  long folder = muzz_open(muzz_shared->setup.scratch, O_PATH | O_DIRECTORY);
  long length = muzz_syscall(SYS_readlinkat, AT_FDCWD, os_spell(name, "/proc/self/fd/", folder, ""),
                             os_scratch, PATH_MAX / 2);
  muzz_syscall(SYS_close, folder);
  if (length <= 1) os_limit("its scratch folder has gone");
  os_scratch_length = length;
  muzz_syscall(SYS_mprotect, &os_sealed, sizeof os_sealed, PROT_READ);
  os_empty_scratch();
  os_start_memory_files();
}

static void mirror_upwards(struct place *place, int parents) {
  os_mirror(place);
  if (!parents || !place->length) return;
  os_ascend(place);
  if (place->area == OS_IN_USERS) mirror_upwards(place, parents - 1);
}

void os_enter_mirror(void) {
  struct place place;
  os_litter(OS_LITTER_LINKS);
  if (os_locate(&place, AT_FDCWD) || place.area != OS_IN_USERS) return;
  os_mirror(&place);
  muzz_syscall(SYS_chdir, os_copy_path(&place));
  os_ascend(&place);
  if (place.area == OS_IN_USERS) mirror_upwards(&place, MIRRORED_PARENTS - 1);
}

static void allow(long rules, const char *path, uint64_t access) {
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t fd;
  } rule = {access, muzz_open(path, O_PATH)};
  muzz_syscall(ADD_RULE, rules, BENEATH, &rule, 0);
  muzz_syscall(SYS_close, rule.fd);
}

static void forbid_writing(void) {
  long version = muzz_syscall(CREATE_RULESET, 0, 0, ASK_VERSION);
  uint64_t of_files = WRITE_FILE | (version >= 3 ? TRUNCATE : 0);
  uint64_t all = of_files | MAKE_AND_REMOVE | (version >= 2 ? REFER : 0);
  long rules = muzz_syscall(CREATE_RULESET, &all, sizeof all, 0);
  if (rules < 0) return;
  allow(rules, os_scratch, all);
  static const char *const harmless[] = {"/dev/null", "/dev/zero", "/dev/full",
                                         "/dev/ptmx", "/dev/pts",  "/proc"};
  for (size_t i = 0; i < MUZZ_COUNT(harmless); i++) allow(rules, harmless[i], of_files);
  muzz_syscall(RESTRICT_SELF, rules, 0);
  muzz_syscall(SYS_close, rules);
}

/* Whoever clears up after us ends our process group, so leaving it only seems to succeed. */
static void forbid_leaving(void) {
  struct sock_filter program[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MUZZ_AUDIT_ARCH, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsid, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setpgid, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {MUZZ_COUNT(program), program};
  muzz_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter);
}

void os_confine(unsigned tasks) {
  struct sysinfo machine = {0};
  muzz_syscall(SYS_sysinfo, &machine);
  struct rlimit most = {machine.procs + tasks, machine.procs + tasks};
  muzz_syscall(SYS_setrlimit, RLIMIT_NPROC, &most);
  muzz_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  forbid_writing();
  forbid_leaving();
}

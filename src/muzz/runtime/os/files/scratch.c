/* The scratch folder: noting what runs put there, and emptying it. */
#include "memory_files.h"
#include "os/confinement.h"

#include <sys/mman.h>

/* Each level of a removal takes a descriptor, and a kilobyte of a stack that may be small. */
enum { MAX_DEPTH = 32 };

struct sealed os_sealed;
bool os_is_root;

void os_litter(enum litter what) {
  muzz_end_prologue();
  os.touched |= OS_TOUCHED_SCRATCH;
  /* Only the server has the kernel's overlay renewed, when a worker has ended. */
  if (os_kernel_overlays() && !muzz_starting) muzz_taint();
  if (!os_ledger->littered) os_forget_origins();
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
  os_is_root = !muzz_syscall(SYS_geteuid);
  os_start_status();
  os_start_paths();
  os_start_memory_files();
}

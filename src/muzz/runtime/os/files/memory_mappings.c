/* Mappings of memory files.
 *
 * A file that is only being read is mapped as a copy. Any other first moves its content to a
 * *backing*, an anonymous file of the kernel's, which keeps the mappings and the calls coherent and
 * raises SIGBUS past the end. Its name, its locks and its descriptors stay in memory. */
#include "memory_files.h"

#include <sys/mman.h>

#define POPULATE_READ 22 /* MADV_POPULATE_READ, which older headers lack */
/* A longer file may be sparse, and is left to be faulted in. */
enum { MOST_POPULATED = 64 << 10 };

static int backing_count;

bool os_any_backing(void) { return backing_count; }

/* They are emptied and not closed, so that the worker's next run need not make them again. */
void os_empty_backings(void) {
  for (int i = 0; i < backing_count; i++) muzz_syscall(SYS_ftruncate, OS_BACKING_FD + i, 0);
}

static void give_backing(struct node *node) {
  int backing = OS_BACKING_FD + backing_count;
  os_imitate_only_if(backing < MUZZ_KEEPER_FD);
  backing_count++;
  if (muzz_syscall(SYS_ftruncate, backing, node->size) == -EBADF) {
    long made = muzz_syscall(SYS_memfd_create, "file", 0);
    muzz_syscall(SYS_dup3, made, backing, O_CLOEXEC);
    muzz_syscall(SYS_close, made);
    os_imitate_only_if(!muzz_syscall(SYS_ftruncate, backing, node->size));
  }
  node->backing = backing;
  if (node->filled) os_write_backing(node, (struct iovec){node->content, node->filled}, 0);
}

/* A page fault makes the reset look for newly written pages, unless it is excused. So the pages
 * that the program is likely to touch are faulted in here. */
static void populate(const struct node *node, size_t offset, size_t size) {
  size_t first = offset > node->view.offset ? offset & ~(MUZZ_PAGE - 1) : node->view.offset;
  size_t end = OS_MIN(offset + size, node->view.offset + node->view.size);
  if (first >= end || end - first > MOST_POPULATED) return;
  long faults = muzz_count_faults();
  muzz_syscall(SYS_madvise, node->view.start + first - node->view.offset, end - first,
               POPULATE_READ);
  muzz_excuse_faults(muzz_count_faults() - faults);
}

void os_write_backing(struct node *node, struct iovec piece, size_t offset) {
  long done = muzz_syscall(SYS_pwrite64, node->backing, piece.iov_base, piece.iov_len, offset);
  os_imitate_only_if(done == (long)piece.iov_len);
  if (offset + piece.iov_len > node->size) populate(node, offset, piece.iov_len);
}

/* Changing the file afterwards abandons the run. */
static long map_copy(struct node *node, size_t size) {
  long faults = muzz_count_faults();
  long start = muzz_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
  if (OS_FAILED(start)) return start;
  muzz_excuse_faults(muzz_count_faults() - faults);
  muzz_copy((void *)start, node->content, OS_MIN(MUZZ_ROUND_UP(size, MUZZ_PAGE), node->filled));
  muzz_syscall(SYS_mprotect, start, size, PROT_READ);
  node->is_copied = true;
  return start;
}

long os_memory_map(struct node *node, int access, const long *a) {
  size_t size = a[1], offset = a[5];
  int protection = (int)a[2], type = (int)a[3] & ~(MAP_FIXED | MAP_NORESERVE | MAP_POPULATE);
  os_imitate_only_if(S_ISREG(node->mode) && (type == MAP_SHARED || type == MAP_PRIVATE) &&
                     !(protection & ~(PROT_READ | PROT_WRITE)));
  bool changes = type == MAP_SHARED && protection & PROT_WRITE;
  os_imitate_only_if(access == O_RDWR || (access == O_RDONLY && !changes));
  if (access == O_RDONLY && !node->backing && protection == PROT_READ && !a[0] && !offset && size &&
      size <= MUZZ_ROUND_UP(node->size, MUZZ_PAGE) && !(a[3] & MAP_FIXED))
    return map_copy(node, size);
  os_imitate_only_if(!(changes && node->is_copied));
  if (!node->backing) give_backing(node);
  long start = muzz_syscall(SYS_mmap, a[0], size, protection, a[3], node->backing, offset);
  if (OS_FAILED(start)) return start;
  node->view = (struct view_of_file){start, size, offset};
  populate(node, 0, node->size);
  return start;
}

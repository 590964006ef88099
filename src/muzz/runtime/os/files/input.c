/* Puts the input in its file, but only once the run asks for it, and only if it has changed. */
#include "os/layer.h"

/* What writing the input adds to a run's cost, in about nanoseconds. */
#define DELIVERY_COST 1500

/* The run's input. Each run overwrites this, so it is in memory that the reset leaves alone. */
static struct offer {
  const uint8_t *bytes;
  size_t size;
} *offer;

/* The input is in place only because a child might read it. */
static bool only_for_children;

void os_offer_input(const uint8_t *input, size_t size) {
  if (!offer) offer = muzz_lasting(sizeof *offer);
  *offer = (struct offer){input, size};
}

uint64_t os_hash(const void *data, size_t size) {
  typedef uint64_t word __attribute__((aligned(1), may_alias));
  const uint8_t *bytes = data;
  uint64_t hash = size;
  size_t at = 0;
  for (; at + 8 <= size; at += 8) hash = muzz_mix(hash, 0) + muzz_mix(at, *(word *)(bytes + at));
  for (; at < size; at++) hash = muzz_mix(hash, 0) + bytes[at];
  return muzz_mix(hash, 0) | 1;
}

void os_deliver_input_for_children(void) {
  bool was_unread = !(os.touched & OS_TOUCHED_INPUT);
  os_deliver_input();
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) os_use(fd);
  only_for_children = was_unread && muzz_shared->setup.delivery == MUZZ_DELIVERY_STDIN;
}

void os_deliver_input(void) {
  only_for_children = false;
  muzz_end_prologue();
  uint32_t delivery = muzz_shared->setup.delivery;
  if (delivery == MUZZ_DELIVERY_HARNESS || os.touched & OS_TOUCHED_INPUT) return;
  os.touched |= OS_TOUCHED_INPUT;
  if (delivery == MUZZ_DELIVERY_FILE && os_choose_memory_files()) return;
  muzz_result->cost += DELIVERY_COST + offer->size / 4;
  if (delivery == MUZZ_DELIVERY_STDIN) muzz_syscall(SYS_lseek, OS_STDIN_FD, 0, SEEK_SET);
  uint64_t hash = os_hash(offer->bytes, offer->size), old_size = os_ledger->input_size;
  if (hash == os_ledger->input_hash) return;

  os_forget_input();
  long fd = delivery == MUZZ_DELIVERY_STDIN
                ? OS_STDIN_FD
                : muzz_open(muzz_shared->setup.input_path, O_WRONLY | O_CREAT, 0600);
  bool written = muzz_syscall(SYS_pwrite64, fd, offer->bytes, offer->size, 0) == (long)offer->size;
  if (offer->size < old_size) muzz_syscall(SYS_ftruncate, fd, offer->size);
  if (fd != OS_STDIN_FD) muzz_syscall(SYS_close, fd);
  if (!written) os_limit("its input could not be written to the scratch folder");
  os_ledger->input_size = offer->size;
  os_ledger->input_hash = hash;
}

bool muzz_os_has_read_input(void) {
  if (!(os.touched & OS_TOUCHED_INPUT)) return false;
  /* A child's reads are not seen, but they move the offset, unless there is nothing to read. */
  return !only_for_children || !offer->size || muzz_syscall(SYS_lseek, OS_STDIN_FD, 0, SEEK_CUR);
}

void os_forget_input(void) {
  os_ledger->input_hash = 0;
  os_ledger->input_size = UINT64_MAX;
}

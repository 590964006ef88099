/* Puts the input in its file, but only once the run asks for it, and only if it has changed. */
#include "layer.h"

#define COST_PER_WRITE 1500

/* Differs from run to run, so it is lasting: the reset would only waste time on it. */
static struct offer {
  const uint8_t *bytes;
  size_t size;
  size_t file_size; /* at most */
  bool open;        /* OS_INPUT_FD is the file at `input_path` */
} *offer;

void os_offer_input(const uint8_t *input, size_t size) {
  if (!offer) {
    offer = muzz_lasting(sizeof *offer);
    offer->file_size = SIZE_MAX;
  }
  offer->bytes = input;
  offer->size = size;
}

static uint64_t hash_of(const uint8_t *bytes, size_t size) {
  typedef uint64_t word __attribute__((aligned(1), may_alias));
  uint64_t hash = size;
  size_t at = 0;
  for (; at + 8 <= size; at += 8) hash = muzz_mix(hash, 0) + muzz_mix(at, *(word *)(bytes + at));
  for (; at < size; at++) hash = muzz_mix(hash, 0) + bytes[at];
  return muzz_mix(hash, 0) | 1;
}

static int open_input(void) {
  if (muzz_shared->setup.delivery == MUZZ_DELIVERY_STDIN) return OS_STDIN_FD;
  if (offer->open) return OS_INPUT_FD;
  long fd = muzz_syscall(SYS_open, muzz_shared->setup.input_path, O_WRONLY | O_CREAT, 0600);
  muzz_syscall(SYS_dup3, fd, OS_INPUT_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, fd);
  offer->open = true;
  return OS_INPUT_FD;
}

void os_deliver_input(void) {
  uint32_t delivery = muzz_shared->setup.delivery;
  if (delivery == MUZZ_DELIVERY_HARNESS || os.touched & OS_TOUCHED_INPUT) return;
  os.touched |= OS_TOUCHED_INPUT;
  muzz_result->cost += COST_PER_WRITE + offer->size / 4;
  if (delivery == MUZZ_DELIVERY_STDIN) muzz_syscall(SYS_lseek, OS_STDIN_FD, 0, SEEK_SET);
  uint64_t hash = hash_of(offer->bytes, offer->size);
  if (hash == os_ledger->input_hash) return;

  os_ledger->input_hash = 0;
  int fd = open_input();
  if (muzz_syscall(SYS_pwrite64, fd, offer->bytes, offer->size, 0) != (long)offer->size)
    os_limit("the input could not be written to the scratch folder: is its disk full?");
  if (offer->size < offer->file_size) muzz_syscall(SYS_ftruncate, fd, offer->size);
  offer->file_size = offer->size;
  os_ledger->input_hash = hash;
}

void os_forget_input(void) {
  os_ledger->input_hash = 0;
  offer->file_size = SIZE_MAX;
  offer->open = false;
}

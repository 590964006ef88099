/* What instrumented code does at a site. Each function is inlined at every use. */
#include "arch/arch.h"
#include "hooks.h"

#include <stdbool.h>

#define GUARD __attribute__((always_inline)) void
#define RARELY(condition) __builtin_expect((condition) != 0, 0)

/* A site is its number within this part of the program, plus a base that the linker supplies as an
 * address. The difference becomes a constant when a guard is inlined. */
extern __attribute__((visibility("hidden"))) uint8_t __muzz_first_site[], __muzz_own_levels[];
#define LEVEL(site) __muzz_own_levels[(site) - (uint32_t)(uintptr_t)__muzz_first_site]

/* For a cold call, LLVM works out the address on the cold path and spares the hot one a register.
 */
__attribute__((cold)) __typeof__(__muzz_read) __muzz_read, __muzz_write;
__attribute__((cold)) __typeof__(__muzz_load) __muzz_load, __muzz_store;

GUARD __muzz_guard_read(uint32_t site, const void *address, uint64_t size) {
  if (RARELY(LEVEL(site) | (uint8_t)__muzz_watching)) __muzz_read(site, address, size);
}

GUARD __muzz_guard_write(uint32_t site, const void *address, uint64_t size) {
  if (RARELY(LEVEL(site) | (uint8_t)__muzz_watching)) __muzz_write(site, address, size);
}

typedef uint16_t __attribute__((aligned(1), may_alias)) two_bytes;
typedef uint32_t __attribute__((aligned(1), may_alias)) four_bytes;

/* Not 0 if any of so many granules from `address` on has a poison, or is only partly usable. */
static inline __attribute__((always_inline)) uint32_t poison_in(uintptr_t address, uint32_t count) {
  uintptr_t shadow = MUZZ_SHADOW_START + address / 8;
  return count == 1   ? *(const uint8_t *)shadow
         : count == 2 ? *(const two_bytes *)shadow
                      : *(const four_bytes *)shadow;
}

/* Not 0 if the race detector has to hear of an access to the granule that is `index` after that of
 * `address`. Programs do break the promise of an alignment, and then it has to as well. */
static inline __attribute__((always_inline)) uint32_t is_news(uint32_t fields, uintptr_t address,
                                                              uint32_t alignment, uint32_t index) {
  uintptr_t word = MUZZ_CELLS(!!(fields & MUZZ_ACCESS_WRITES)) +
                   (address & __muzz_cell_masks[__builtin_ctz(alignment)]);
  return ((const four_bytes *)word)[2 * index + 1] ^ __muzz_watching;
}

/* `fields` is constant, so inlining leaves a few instructions and one branch of all this. */
GUARD __muzz_guard_access(uint32_t site, uint32_t fields, uintptr_t address, uint32_t access) {
  uint32_t size = fields & MUZZ_ACCESS_SIZE, count = (size + 7) / 8, needs_hook = 0;
  uintptr_t last = address + size - 1;
  bool is_aligned = fields & MUZZ_ACCESS_ALIGNED;
  if (fields & MUZZ_ACCESS_MEMORY)
    needs_hook = poison_in(address, count) | (is_aligned ? 0 : poison_in(last, 1));
  if (fields & MUZZ_ACCESS_RACE) {
    needs_hook |= LEVEL(site);
    needs_hook |= is_aligned ? is_news(fields, address, size, 0)
                             : is_news(fields, address, 1, 0) | is_news(fields, last, 1, 0);
    if (count > 1) needs_hook |= is_news(fields, address, 1, 1);
    if (count > 2) needs_hook |= is_news(fields, address, 1, 2) | is_news(fields, address, 1, 3);
  }
  if (RARELY(needs_hook))
    (fields & MUZZ_ACCESS_WRITES ? __muzz_store : __muzz_load)(access, address);
}

/* Volatile, because the callee may be declared to read no memory. */
GUARD __muzz_guard_call(uint32_t site) { *(volatile uint32_t *)&__muzz_site = site; }

__attribute__((cold)) __typeof__(__muzz_tick) __muzz_tick;

GUARD __muzz_guard_loop(uint32_t site, uint32_t work) {
  if (RARELY((__muzz_fuel -= work) < 0)) __muzz_tick(site);
}

GUARD __muzz_guard_locks(uint32_t site, uint32_t locks) {
  if (RARELY(__muzz_handlers)) __muzz_reenter(site, locks);
  *(volatile uint32_t *)&__muzz_libc_locks |= locks;
}

GUARD __muzz_guard_free(uint32_t site, const void *address) {
  if (RARELY(LEVEL(site))) __muzz_free(site, address);
  __muzz_guard_call(site);
}

GUARD __muzz_guard_ranges(uint32_t site) { *(volatile uint32_t *)&__muzz_range_site = site; }

GUARD __muzz_guard_volatile(const void *address, uint32_t size, uint32_t flags) {
  if (RARELY(__muzz_has_history)) __muzz_volatile(address, size, flags);
}

GUARD __muzz_guard_unseen(void) {
  *(volatile uint8_t *)&__muzz_unseen = 1;
  *(volatile uint8_t *)&__muzz_crossed = 1;
}

/* The call's own guard has just stored its site. */
GUARD __muzz_guard_jump(const void *code) {
  if (!RARELY(muzz_is_unseen(code))) return;
  __muzz_call_through(code);
  __muzz_guard_unseen();
}

GUARD __muzz_guard_callback(void) {
  if (!RARELY(muzz_is_unseen(__builtin_return_address(0)))) return;
  __muzz_called_back(__builtin_return_address(0));
  __muzz_guard_unseen();
}

GUARD __muzz_guard_compare(uint32_t id, uint64_t left, uint64_t right, uint32_t width) {
  if (RARELY(__muzz_comparing)) __muzz_compare(id, left, right, width);
}

GUARD __muzz_guard_compare_bytes(uint32_t id, const void *left, const void *right, uint64_t limit,
                                 uint32_t strings) {
  if (RARELY(__muzz_comparing)) __muzz_compare_bytes(id, left, right, limit, strings);
}

static __attribute__((noinline)) void compare_cases(uint32_t first_id, uint64_t value,
                                                    const uint64_t *cases, uint32_t count,
                                                    uint32_t width) {
  for (uint32_t i = 0; i < count; i++) __muzz_compare(first_id + i, value, cases[i], width);
}

GUARD __muzz_guard_switch(uint32_t first_id, uint64_t value, const void *cases, uint32_t count,
                          uint32_t width) {
  if (RARELY(__muzz_comparing)) compare_cases(first_id, value, cases, count, width);
}

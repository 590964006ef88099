/* What instrumented code does at a site. Each function is inlined at every use. */
#include "arch/arch.h"
#include "hooks.h"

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

/* Defines a function that is not 0 if an access needs a hook, by as many granules from `address` on
 * as the type has bytes. `also` is any other reason. */
#define DEFINE_TEST(name, type)                                                                    \
  static inline __attribute__((always_inline)) type name(uint32_t fields, uintptr_t address,       \
                                                         type also) {                              \
    uintptr_t granule = address / 8, grants = MUZZ_GRANTS(!!(fields & MUZZ_ACCESS_WRITES));        \
    if (fields & MUZZ_ACCESS_MEMORY) also |= *(const type *)(MUZZ_SHADOW_START + granule);         \
    if (!(fields & MUZZ_ACCESS_RACE)) return also;                                                 \
    return (also | (type)__muzz_watching) ^ *(const type *)(grants + granule);                     \
  }
DEFINE_TEST(test_one, uint8_t)
DEFINE_TEST(test_two, two_bytes)
DEFINE_TEST(test_four, four_bytes)

/* `fields` is constant, so inlining leaves a few instructions and one branch of all this. */
GUARD __muzz_guard_access(uint32_t site, uint32_t fields, uintptr_t address, uint32_t access) {
  uint32_t may_race = fields & MUZZ_ACCESS_RACE, size = fields & MUZZ_ACCESS_SIZE;
  uint8_t level = may_race ? LEVEL(site) : 0;
  uint32_t needs_hook;
  if (fields & MUZZ_ACCESS_ALIGNED)
    /* Programs do break that promise, and then an access may race in a second granule. */
    needs_hook = test_one(fields, address, may_race ? level | (address & (size - 1)) : 0);
  else
    needs_hook = test_one(fields, address + size - 1, level) |
                 (size <= 8    ? test_one(fields, address, 0)
                  : size <= 16 ? test_two(fields, address, 0)
                               : test_four(fields, address, 0));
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

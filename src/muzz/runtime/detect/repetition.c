/* Proves that a run will never end, by finding that its state repeats.
 *
 * At some ticks the running thread hashes its registers and stack. If it has had that hash before,
 * it hashes the rest of the program's memory too. A program that gets anywhere has to count in one
 * of those places, or to learn something from the clock or the kernel, so its hashes stay new. The
 * proof is a streak of samples that were all seen before, with one from each thread that can act.
 * Where no proof is found the time limit ends the run, so every doubt here is settled that way. */
#include "core.h"
#include "os/os.h"
#include "scheduler/stacks.h"
#include "scheduler/work.h"

#ifdef MUZZ_FAST
#include <fcntl.h>

enum {
  /* Shorter runs, of up to some milliseconds, pay nothing. */
  FIRST_TICK = 256,
  /* Hashing this much for each tick and each step adds a few percent to a run, at worst. */
  BYTES_A_TICK = 4096,
  BYTES_A_STEP = 32,
  /* A patient run is made for this very question, so it may spend this many times as much. So may
   * one whose registers and stack have repeated, for as many samples as a short loop needs. */
  EAGER_FACTOR = 16,
  EAGER_SAMPLES = 32,
  /* What taking a sample, and reading the list of mappings, count as. */
  SAMPLE_BYTES = 32 << 10,
  MAPS_BYTES = 256 << 10,
  /* A loop with more states than this is left to the time limit. */
  SLOTS = 4096,
  /* One repeat could be a counter that is in a register at one tick and in memory at the next. */
  STREAK = 8,
  PAGES_A_QUERY = 1024,
  BLOCK = 128,
};

/* The runtime's own variables. Its object file has these sections in place of .data and .bss. */
extern char __start_muzz_data[], __stop_muzz_data[], __start_muzz_bss[], __stop_muzz_bss[];

static uint64_t *seen, outside, streak_ticket;
static int64_t credit = -(int64_t)FIRST_TICK * BYTES_A_TICK;
static uint32_t memory_samples, streak, streak_number = 1;

/* Most of a small program's memory is zeros, which are passed over a block at a time. */
static bool is_blank(uintptr_t block) {
  uint64_t any = 0;
  for (size_t i = 0; i < BLOCK / sizeof any; i++) any |= ((const uint64_t *)block)[i];
  return !any;
}

uint64_t muzz_hash_words(uintptr_t start, uintptr_t end) {
  uint64_t hash = 0;
  for (uintptr_t at = MUZZ_ROUND_UP(start, 8); at + 8 <= end;) {
    uintptr_t stop = at + BLOCK <= end ? at + BLOCK : end & -8;
    if (stop == at + BLOCK && is_blank(at)) at = stop;
    for (; at < stop; at += 8)
      if (*(const uint64_t *)at) hash += muzz_mix(at, *(const uint64_t *)at);
  }
  credit -= (int64_t)(end - start);
  return hash;
}

/* A page that is not in memory is not being written, and reading it could fault. */
static uint64_t hash_resident(uintptr_t start, uintptr_t end) {
  uint64_t hash = 0;
  uint8_t resident[PAGES_A_QUERY];
  for (uintptr_t page = start & ~(MUZZ_PAGE - 1); page < end;) {
    size_t count = (end - page + MUZZ_PAGE - 1) / MUZZ_PAGE;
    if (count > PAGES_A_QUERY) count = PAGES_A_QUERY;
    if (muzz_syscall(SYS_mincore, page, count * MUZZ_PAGE, resident)) return muzz_steps;
    credit -= MUZZ_PAGE;
    for (size_t i = 0; i < count; i++, page += MUZZ_PAGE)
      if (resident[i] & 1)
        hash += muzz_hash_words(page < start ? start : page,
                                page + MUZZ_PAGE > end ? end : page + MUZZ_PAGE);
  }
  return hash;
}

static uint64_t hash_mapping(uintptr_t start, uintptr_t end) {
  const struct muzz_program *program = &__muzz_program;
  const uintptr_t ours[][2] = {
      {(uintptr_t)__start_muzz_data, (uintptr_t)__stop_muzz_data},
      {(uintptr_t)__start_muzz_bss, (uintptr_t)__stop_muzz_bss},
      {(uintptr_t)program->levels, (uintptr_t)(program->levels + program->sites)},
      {(uintptr_t)program->entered, (uintptr_t)(program->entered + program->functions)},
      {(uintptr_t)program->counters, (uintptr_t)(program->counters + program->edges)},
      {(uintptr_t)muzz_shared, (uintptr_t)(muzz_shared + 1)},
      {MUZZ_SHADOW_START, muzz_stacks_top},
      {MUZZ_HEAP_START + muzz_heap_bytes(), MUZZ_OWN_END},
  };
  if (start >= end) return 0;
  for (size_t i = 0; i < MUZZ_COUNT(ours); i++)
    if (ours[i][0] < end && ours[i][1] > start && ours[i][0] < ours[i][1])
      return hash_mapping(start, ours[i][0]) + hash_mapping(ours[i][1], end);
  /* Less than a page lies beside variables of ours, so it can be read without asking the kernel. */
  return end - start < MUZZ_PAGE ? muzz_hash_words(start, end) : hash_resident(start, end);
}

uint64_t muzz_hash_variables(void) {
  extern char __data_start[], _end[];
  return hash_mapping((uintptr_t)__data_start, (uintptr_t)_end) +
         hash_mapping(MUZZ_HEAP_START, MUZZ_HEAP_START + muzz_heap_bytes());
}

static uintptr_t read_hex(const char **text) {
  uintptr_t value = 0;
  for (char digit; (digit = *(*text)++) >= '0';)
    value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
  return value;
}

/* All writable memory but the threads' stacks and the runtime's own. */
static uint64_t hash_memory(void) {
  static char *maps;
  if (!maps) maps = muzz_allocate(MAPS_BYTES);
  long file = muzz_open("/proc/self/maps", O_RDONLY), size = 0, received;
  while ((received = muzz_syscall(SYS_read, file, maps + size, MAPS_BYTES - size)) > 0)
    size += received;
  muzz_syscall(SYS_close, file);
  credit -= MAPS_BYTES;
  memory_samples++;
  if (!size || size == MAPS_BYTES) return muzz_steps + credit;
  uint64_t hash = 0;
  for (const char *line = maps; line < maps + size;) {
    uintptr_t start = read_hex(&line), end = read_hex(&line);
    if (line[1] == 'w') hash += hash_mapping(start, end);
    while (*line++ != '\n') continue;
  }
  return hash;
}

static bool was_seen(uint64_t hash) {
  if (!seen) seen = muzz_allocate(SLOTS * sizeof *seen);
  bool known = seen[hash % SLOTS] == hash;
  seen[hash % SLOTS] = hash;
  return known;
}

/* Whether the thread has been in this state before. Its frames begin at `frames`. */
static bool repeats(const struct muzz_thread *self, uintptr_t frames) {
  uint64_t news = muzz_mix(muzz_mix(muzz_clock_reads, muzz_os_news()), muzz_thread_count);
  bool had_news = news != outside;
  outside = news;
  uintptr_t end = (uintptr_t)self->stack + self->stack_bytes;
  if (had_news || frames < MUZZ_STACKS_START || end > muzz_stacks_top) return false;
  uint64_t hash = muzz_mix(news, muzz_hash_words(frames, end));
  /* Above a small stack lie the thread-local variables, and then glibc's record of the thread. */
  if (self->number && self->handle > end) hash += hash_resident(end, self->handle);
  return was_seen(hash) && was_seen(muzz_mix(hash, hash_memory()));
}

static void begin_streak(void) {
  streak = 0;
  streak_number++;
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->ticket > streak_ticket) streak_ticket = muzz_live[i]->ticket;
}

/* Only a thread that has waited throughout the streak, with no deadline, needs no sample. */
static bool is_missing(const struct muzz_thread *thread) {
  bool waits = thread->state == MUZZ_WAITING && thread->deadline == MUZZ_NEVER;
  return thread->streak != streak_number && (!waits || thread->ticket > streak_ticket);
}

__attribute__((noinline)) static void sample(bool is_tick) {
  struct muzz_thread *self = muzz_current;
  credit -= SAMPLE_BYTES;
  /* Above this function's frame and return address lie the saved registers. */
  if (repeats(self, (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *))) {
    self->streak = streak_number;
    streak += is_tick;
  } else {
    begin_streak();
  }
  bool is_complete = streak >= STREAK && muzz_os_alarm == MUZZ_NEVER;
  /* A thread that runs seldom might never meet a tick, so it is sampled when it next loops. */
  muzz_sample_every_turn(is_complete);
  for (uint32_t i = 0; i < muzz_live_count; i++) is_complete &= !is_missing(muzz_live[i]);
  if (is_complete) muzz_note_repetition();
}

/* Saves the registers that survive a call. No others can hold anything of the program's. */
__attribute__((noinline, disable_tail_calls)) static void save_and_sample(bool is_tick) {
  __builtin_unwind_init();
  sample(is_tick);
}

void muzz_earn_sample(uint32_t steps) {
  bool is_eager =
      muzz_flags & MUZZ_RUN_PATIENT || (memory_samples && memory_samples < EAGER_SAMPLES);
  credit += (BYTES_A_TICK + (int64_t)steps * BYTES_A_STEP) * (is_eager ? EAGER_FACTOR : 1);
  /* Saving up would only lead to a burst of samples. */
  if (credit > 0) credit = 0;
}

void muzz_sample_state(bool is_tick) {
  bool is_due = is_tick ? credit >= 0 : is_missing(muzz_current);
  if (is_due && !muzz_starting && muzz_has_room((uintptr_t)__builtin_frame_address(0)))
    save_and_sample(is_tick);
}
#else
void muzz_earn_sample(uint32_t steps) { (void)steps; }
void muzz_sample_state(bool is_tick) { (void)is_tick; }
#endif

/* A loop that changes nothing is a wait, and need not be followed round again.
 *
 * If a thread comes back to the head of a loop with the same registers and stack, and has changed
 * no memory on the way, then every execution that goes on from here is also one without that turn.
 * So the thread takes no further step in this trace. What it would have seen later, it sees in the
 * runs that put the other threads' writes before its reads. */
#include "internal.h"

#ifdef MUZZ_FAST
#include "detect/memory/shadow.h"
#include "os/layer.h"
#include "scheduler/work.h"
#include "threads/storage.h"

enum {
  /* How many of a thread's latest turns are remembered. An inner loop may back off for a few. */
  TURNS = 32,
  /* The registers and the innermost frame. Most loops that get anywhere count there. */
  GLIMPSE_BYTES = 256,
};

struct turn {
  uint64_t glimpse; /* 0 if the place is empty */
  uint64_t state;   /* 0 unless the loop was known to spin */
  uint32_t locks_held, unlocks;
};

/* What a thread has done since its last effect. */
static struct watch {
  uint64_t others_changes; /* to the hash of memory, while other threads ran */
  uint32_t count;
  bool has_states, is_paused;
  struct turn turns[TURNS];
} *watches[MUZZ_LANES];

/* The current step may have changed these bytes. */
static struct {
  const char *start;
  uint64_t size, value;
} written;
static bool wants_turn;

static uint64_t written_value(void) {
  uint64_t value = 0;
  for (uint64_t i = 0; i < written.size; i++) value = value << 8 | (uint8_t)written.start[i];
  return value;
}

static void want_turn(bool wanted) {
  if (wanted != wants_turn) muzz_sample_every_turn(wants_turn = wanted);
}

void muzz_note_effect(void) {
  struct watch *watch = watches[muzz_lane(muzz_current) % MUZZ_LANES];
  if (watch) watch->count = watch->has_states = 0;
  written.size = 0;
  want_turn(false);
}

static void check_written(void) {
  if (written.size && written_value() != written.value) muzz_note_effect();
  written.size = 0;
}

static uintptr_t stack_end(const struct muzz_thread *thread) {
  return (uintptr_t)thread->stack + thread->stack_bytes;
}

/* It fails to repeat on a stack that is not the thread's own, such as a coroutine's. */
static uint64_t hash_stack(const struct muzz_thread *thread, uintptr_t start, size_t most) {
  if (start - (uintptr_t)thread->stack >= thread->stack_bytes) return muzz_mix(muzz_steps, start);
  return muzz_hash_words(start,
                         stack_end(thread) - start < most ? stack_end(thread) : start + most);
}

static uint64_t frames_hash;
static void hash_frame(uintptr_t start, uintptr_t end) {
  frames_hash += muzz_hash_words(start, end);
}

/* All that the current thread could write, but for its own stack. It is a sum over words. */
static uint64_t hash_memory(void) {
  frames_hash = 0;
  muzz_each_fake_frame(hash_frame);
  uint64_t hash = frames_hash + muzz_hash_variables() + (os_has_own_mappings() ? muzz_steps : 0);
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    const struct muzz_thread *thread = muzz_live[i];
    hash += muzz_hash_words(thread->handle - muzz_storage_bytes(), thread->handle);
    if (thread != muzz_current)
      hash += hash_stack(thread, (uintptr_t)thread->stack_pointer, SIZE_MAX);
  }
  return hash;
}

/* Others can see a turn that takes a lock twice, or that begins with it, half done. */
static void note_unlock(const struct muzz_thread *self, struct watch *watch) {
  for (uint32_t i = 0; watch && i < watch->count && i < TURNS; i++) {
    struct turn *turn = &watch->turns[i];
    if (turn->locks_held >= self->locks_held || turn->unlocks++) turn->glimpse = 0;
  }
}

void muzz_watch_step(struct muzz_thread *self) {
  struct watch *watch = watches[muzz_lane(self)];
  if (watch && watch->is_paused) watch->others_changes += hash_memory();
  if (watch) watch->is_paused = false;
  uint64_t size = self->op == MUZZ_OP_SEMAPHORE_WAIT ? sizeof(unsigned) : self->access_bytes;
  switch (self->op) {
  case MUZZ_OP_WRITE:
  case MUZZ_OP_ATOMIC_WRITE:
  case MUZZ_OP_ATOMIC_UPDATE:
  case MUZZ_OP_SEMAPHORE_WAIT:
    /* A bad pointer is for the access itself to find. */
    if (size > sizeof written.value || (uintptr_t)self->object - MUZZ_PAGE >= 1UL << 47)
      return muzz_note_effect();
    written.start = self->object;
    written.size = size;
    written.value = written_value();
    break;
  case MUZZ_OP_UNLOCK:
    note_unlock(self, watch);
    break;
  case MUZZ_OP_READ:
  case MUZZ_OP_ATOMIC_READ:
  case MUZZ_OP_LOCK:
  case MUZZ_OP_TRY_LOCK:
  case MUZZ_OP_READ_LOCK:
  case MUZZ_OP_WRITE_LOCK:
  case MUZZ_OP_JOIN:
  case MUZZ_OP_SLEEP:
  case MUZZ_OP_YIELD:
    break;
  default:
    return muzz_note_effect();
  }
  want_turn(true);
}

void muzz_pause_watching(struct muzz_thread *self, bool switches) {
  check_written();
  want_turn(false);
  struct watch *watch = watches[muzz_lane(self)];
  if (!switches || !watch || !watch->has_states) return;
  watch->others_changes -= hash_memory();
  watch->is_paused = true;
}

/* Hashing memory is slow, so that is done only for a loop whose glimpses have been seen to repeat.
 */
__attribute__((noinline)) static void look(uint32_t site) {
  struct muzz_thread *self = muzz_current;
  /* Above this function's frame and return address lie the saved registers. */
  uintptr_t frames = (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *);
  struct watch **place = &watches[muzz_lane(self)];
  struct watch *watch = *place = *place ?: muzz_allocate(sizeof **place);
  uint8_t *is_known = &muzz_exploration()->spins[site % MUZZ_SPIN_SLOTS];
  struct turn now = {muzz_mix(site, hash_stack(self, frames, GLIMPSE_BYTES)) | 1,
                     .locks_held = self->locks_held};
  if (*is_known) {
    uint64_t memory = hash_memory() - watch->others_changes;
    now.state = muzz_mix(hash_stack(self, frames, SIZE_MAX), memory) | 1;
    watch->has_states = true;
  }
  for (uint32_t i = 0; i < watch->count && i < TURNS; i++) {
    if (watch->turns[i].glimpse != now.glimpse) continue;
    *is_known = true;
    if (!now.state || watch->turns[i].state != now.state) continue;
    muzz_lanes.spinning |= muzz_lane_bit(self);
    muzz_meet(MUZZ_MET_SPIN);
  }
  watch->turns[watch->count++ % TURNS] = now;
}

/* Saves the registers that survive a call. No others can hold anything of the program's. */
__attribute__((noinline, disable_tail_calls)) static void save_and_look(uint32_t site) {
  __builtin_unwind_init();
  look(site);
}

bool muzz_explore_turn(uint32_t site) {
  if (!wants_turn) return false;
  check_written();
  bool looks = wants_turn && muzz_exploring;
  want_turn(false);
  if (looks) save_and_look(site);
  return __muzz_fuel >= 0;
}

#else
void muzz_note_effect(void) {}
void muzz_watch_step(struct muzz_thread *self) { (void)self; }
void muzz_pause_watching(struct muzz_thread *self, bool switches) { (void)self, (void)switches; }
bool muzz_explore_turn(uint32_t site) { return (void)site, false; }
#endif

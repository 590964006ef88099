/* Variables on the stack: the fake stack, alloca, and the stacks of threads that have ended.
 *
 * To show a use after return, a frame must stay poisoned for a while after its function has
 * returned. So in a run with MUZZ_RUN_FAKE_STACK, instrumented functions keep the locals whose
 * address is taken in frames that they get from here. */
#ifdef MUZZ_FAST
#include "scheduler/stacks.h"
#include "shadow.h"

#include <unwind.h>

/* LLVM gives fake frames 11 sizes, from 64 bytes up in powers of two. Frames and the redzones
 * of an alloca are aligned to 32 bytes. */
enum { CLASSES = 11, SMALLEST_FRAME = 64, ALIGNMENT = 32 };
/* What LLVM writes in a frame's first word, while its function runs and afterwards. */
enum { LIVE_FRAME = 0x41b58ab3, RETIRED_FRAME = 0x45e0360e, ALLOCA = 0xa110ca };
/* A thread goes round this many frames of each size, so that a stale pointer seldom meets its
 * frame in use again. Frames of over 512 bytes are fewer, to keep the reset short. */
enum { QUARANTINED_FRAMES = 32, QUARANTINED_BYTES = 16 << 10, FEWEST_FRAMES = 4 };
/* After so many frames that are in use, a new one is put among them. That bounds the search. */
enum { MOST_TRIES = 8 };
enum { LARGEST_FRAME = 1 << 30 };
/* How much of an ended thread's stack is poisoned. Its outer functions' variables are there. */
enum { BURIED_BYTES = 8 << 10, MOST_THREAD_LOCALS = 1 << 20 };

/* The redzone at the beginning of a frame. LLVM fills the first three words. */
struct frame {
  uintptr_t magic;
  union {
    const char *variables; /* their count, and then for each "offset size length name" */
    size_t size;           /* of an alloca */
  };
  uintptr_t function;
  uint32_t next; /* in its thread's ring, as an offset into the fake stack */
  bool in_use;
  bool was_in_use; /* at the latest muzz_each_dead_variable */
};

uintptr_t muzz_frames_top;
/* A bit for each class of which any thread has a frame. */
static uint32_t used_classes;

/* A thread has one for each size of frame. */
struct muzz_ring {
  uint32_t latest, count;
};

static struct frame *frame_at(uint32_t offset) {
  return (struct frame *)(MUZZ_FRAMES_START + offset);
}

static struct frame *add_frame(struct muzz_ring *ring, size_t room) {
  /* LLVM counts on a frame's being aligned to its size. */
  uintptr_t start = MUZZ_ROUND_UP(muzz_frames_top ?: MUZZ_FRAMES_START, room);
  if (start + room + MUZZ_PAGE > MUZZ_FRAMES_START + MUZZ_FRAMES_BYTES) return NULL;
  muzz_frames_top = start + room;
  used_classes |= room / SMALLEST_FRAME;
  struct frame *frame = (struct frame *)start;
  uint32_t offset = start - MUZZ_FRAMES_START;
  if (!ring->count++) ring->latest = offset;
  frame->next = frame_at(ring->latest)->next;
  ring->latest = frame_at(ring->latest)->next = offset;
  return frame;
}

static struct frame *take_frame(struct muzz_ring *ring, size_t room) {
  size_t wanted = QUARANTINED_BYTES / room;
  wanted = wanted > QUARANTINED_FRAMES ? QUARANTINED_FRAMES : wanted;
  for (int i = 0; ring->count >= wanted && ring->count >= FEWEST_FRAMES && i < MOST_TRIES; i++) {
    ring->latest = frame_at(ring->latest)->next;
    if (!frame_at(ring->latest)->in_use) return frame_at(ring->latest);
  }
  return add_frame(ring, room);
}

static struct muzz_ring *own_rings(void) {
  struct muzz_thread *self = muzz_current;
  if (muzz_unlikely(!self->rings)) self->rings = muzz_allocate(CLASSES * sizeof *self->rings);
  return self->rings;
}

/* A prologue that is skipped serves the runs with a fake stack too. */
static bool has_fake_stack(void) {
  return muzz_scheduling && (muzz_flags & MUZZ_RUN_FAKE_STACK ||
                             (muzz_in_prologue && muzz_shared->setup.skip_prologue));
}

/* Returns 0 to have the caller put its frame on the real stack. */
static inline __attribute__((always_inline)) uintptr_t open_frame(int class, size_t size) {
  size_t room = (size_t)SMALLEST_FRAME << class;
  struct frame *frame = has_fake_stack() ? take_frame(own_rings() + class, room) : NULL;
  uintptr_t start = (uintptr_t)frame;
  if (!frame) {
    /* The caller writes only the redzones, so clear what a longjmp may have left in between. */
    uintptr_t end = (uintptr_t)__builtin_dwarf_cfa();
    muzz_poison(end - size - ALIGNMENT, end, 0);
    return 0;
  }
  frame->in_use = true;
  /* For a small frame, the caller's epilogue clears the flag itself, through this pointer. */
  ((bool **)(start + room))[-1] = &frame->in_use;
  muzz_poison(start, start + room, 0);
  return start;
}

#define CLASS(class)                                                                               \
  uintptr_t __asan_stack_malloc_always_##class(size_t size) { return open_frame(class, size); }    \
  void __asan_stack_free_##class(struct frame * frame, size_t size) {                              \
    frame->in_use = false;                                                                         \
    muzz_poison((uintptr_t)frame, (uintptr_t)frame + size, MUZZ_POISON_RETURNED);                  \
  }
/* clang-format off */
CLASS(0) CLASS(1) CLASS(2) CLASS(3) CLASS(4) CLASS(5) CLASS(6) CLASS(7) CLASS(8) CLASS(9) CLASS(10)
    /* clang-format on */

    void __asan_alloca_poison(uintptr_t start, size_t size) {
  uintptr_t end = MUZZ_ROUND_UP(start + size, ALIGNMENT) + ALIGNMENT;
  muzz_poison(start - ALIGNMENT, start, MUZZ_POISON_ALLOCA_LEFT);
  muzz_poison(start + size, end, MUZZ_POISON_ALLOCA_RIGHT);
  muzz_unpoison(start, size);
  ((struct frame *)start)[-1] = (struct frame){
      .magic = ALLOCA, .size = size, .function = (uintptr_t)__builtin_return_address(0)};
}

void __asan_allocas_unpoison(uintptr_t lowest, uintptr_t end) {
  if (lowest && lowest < end) muzz_poison(lowest, end, 0);
}

/* A frame is known by its header, and ends where the next begins. */
void muzz_each_fake_frame(void (*visit)(uintptr_t start, uintptr_t end)) {
  bool in_use = false;
  for (const struct frame *at = frame_at(0); (uintptr_t)at < muzz_frames_top; at++) {
    if (at->magic == LIVE_FRAME || at->magic == RETIRED_FRAME) in_use = at->in_use;
    if (in_use) visit((uintptr_t)at, (uintptr_t)(at + 1));
  }
}

/* Of the shadows that a frame can have, only these two have bit 7 along with bit 2 or bit 3. */
_Static_assert((MUZZ_POISON_RETURNED & 4) + (MUZZ_POISON_OUT_OF_SCOPE & 8) == 12, "as LLVM has it");

static void each_dead_granule(uintptr_t start, size_t size, void (*visit)(uintptr_t, uintptr_t)) {
  for (uintptr_t at = start; at < start + size; at += SMALLEST_FRAME) {
    uint64_t shadows = *(const uint64_t *)muzz_shadow(at);
    uint64_t dead = shadows & (shadows << 4 | shadows << 5) & 0x8080808080808080;
    for (; dead; dead &= dead - 1) {
      uintptr_t granule = at + __builtin_ctzl(dead) / 8 * MUZZ_GRANULE;
      visit(granule, granule + MUZZ_GRANULE);
    }
  }
}

void muzz_each_dead_variable(void (*visit)(uintptr_t start, uintptr_t end)) {
  const struct muzz_ring *rings = muzz_current->rings;
  for (uint32_t rest = rings ? used_classes : 0; rest; rest &= rest - 1) {
    int class = __builtin_ctz(rest);
    struct frame *frame = frame_at(rings[class].latest);
    for (uint32_t left = rings[class].count; left; left--, frame = frame_at(frame->next)) {
      if (frame->was_in_use) each_dead_granule((uintptr_t)frame, SMALLEST_FRAME << class, visit);
      frame->was_in_use = frame->in_use;
    }
  }
}

/* ---- Which variable an address belongs to ---- */

static size_t read_number(const char **text) {
  size_t number = 0;
  for (; **text >= '0' && **text <= '9'; ++*text) number = number * 10 + (**text - '0');
  if (**text) ++*text;
  return number;
}

/* The least that LLVM sets aside for a variable and the redzone after it. */
static size_t with_redzone(size_t size) {
  if (size <= 16) return size <= 4 ? 16 : 32;
  return size + (size <= 128 ? 32 : size <= 512 ? 64 : size <= 4096 ? 128 : 256);
}

/* The frame's variable that is nearest to `address`. Sets *end to that of the frame. */
static struct muzz_object nearest(const struct frame *frame, uintptr_t address, uintptr_t *end) {
  struct muzz_object best = {0};
  const char *text = frame->variables;
  for (size_t count = read_number(&text); count--;) {
    struct muzz_object next = {.start = (uintptr_t)frame + read_number(&text)};
    next.size = read_number(&text);
    size_t name_length = read_number(&text);
    text += name_length + 1;
    if (!best.start || address > (best.start + best.size + next.start) / 2) best = next;
    *end = MUZZ_ROUND_UP(next.start + with_redzone(next.size), ALIGNMENT);
  }
  return best;
}

/* A call on the real stack, and the bytes that it takes there. */
struct activation {
  uintptr_t address; /* the one to look for */
  uintptr_t start, end, function;
};

static _Unwind_Reason_Code look_at_call(struct _Unwind_Context *context, void *argument) {
  struct activation *call = argument;
  uintptr_t stack_pointer = _Unwind_GetCFA(context);
  /* Between our frames on a spare stack and the program's, there is no activation. */
  bool is_frame = call->start && stack_pointer - call->start < LARGEST_FRAME;
  if (is_frame && call->start <= call->address && call->address < stack_pointer) {
    call->end = stack_pointer;
    return _URC_END_OF_STACK;
  }
  call->start = stack_pointer;
  call->function = _Unwind_GetRegionStart(context);
  return _URC_NO_REASON;
}

static void look_at_calls(void *argument) {
  ((struct activation *)argument)->start = 0;
  _Unwind_Backtrace(look_at_call, argument);
}

static void look_with_room(void *call) { muzz_call_with_room(look_at_calls, call); }

static struct activation find_activation(uintptr_t address) {
  struct activation call = {.address = address};
  bool scheduled = muzz_scheduling;
  /* The unwinder's own locks and copies are no part of the run. */
  muzz_scheduling = muzz_checking_memory = false;
  look_with_room(&call);
  for (uint32_t i = 0; scheduled && !call.end && i < muzz_live_count; i++)
    if (muzz_live[i] != muzz_current) muzz_visit(muzz_live[i], look_with_room, &call);
  muzz_scheduling = scheduled;
  muzz_checking_memory = true;
  return call;
}

/* The variable that the address misses, if `frame` is a live one of `call` and has that poison. */
static struct muzz_object accuse(const struct frame *frame, const struct activation *call,
                                 uint8_t poison) {
  uintptr_t address = call->address, end = 0;
  uint8_t redzone = *muzz_shadow((uintptr_t)frame);
  struct muzz_object variable = {0};
  if (poison <= MUZZ_POISON_ALLOCA_RIGHT) {
    if (redzone != MUZZ_POISON_ALLOCA_LEFT || frame->magic != ALLOCA) return variable;
    variable = (struct muzz_object){(uintptr_t)(frame + 1), frame->size};
    if ((uintptr_t)_Unwind_FindEnclosingFunction((void *)frame->function) == call->function)
      end = MUZZ_ROUND_UP(variable.start + variable.size, ALIGNMENT) + ALIGNMENT;
  } else if (redzone == MUZZ_POISON_FRAME_LEFT && frame->magic == LIVE_FRAME &&
             frame->function == call->function) {
    variable = nearest(frame, address, &end);
  }
  bool inside = address - variable.start < variable.size;
  bool fits = address < end && end <= call->end && inside == (poison == MUZZ_POISON_OUT_OF_SCOPE);
  return fits ? variable : (struct muzz_object){0};
}

/* longjmp, exceptions and abandoned fibers leave the redzones of their frames behind. So poison on
 * a real stack is believed only if unwinding finds the call that it belongs to. */
struct muzz_object muzz_find_variable(uintptr_t address, uint8_t poison, uintptr_t *function) {
  const struct frame *frame = (const struct frame *)(address & ~(ALIGNMENT - 1UL));
  if (address - MUZZ_FRAMES_START < MUZZ_FRAMES_BYTES && poison > MUZZ_POISON_ALLOCA_RIGHT) {
    while (frame > frame_at(0) && frame->magic != LIVE_FRAME && frame->magic != RETIRED_FRAME)
      frame--;
    uintptr_t end;
    *function = frame->function;
    return nearest(frame, address, &end);
  }
  struct activation call = find_activation(address);
  for (; call.end && (uintptr_t)frame >= call.start; frame--) {
    struct muzz_object variable = accuse(frame, &call, poison);
    if (!variable.start) continue;
    *function = call.function;
    return variable;
  }
  return (struct muzz_object){0};
}

/* ---- Threads that have ended ---- */

/* From the bottom of what is poisoned up to the thread's pthread_t, which lies above its
 * thread-local storage. It outlasts the run, because the reset leaves the poison there. */
static size_t *buried_bytes;

void muzz_prepare_stack_checks(void) {
  muzz_reserve(MUZZ_FRAMES_START, MUZZ_FRAMES_BYTES);
  buried_bytes = muzz_lasting(sizeof *buried_bytes);
}

static bool is_on_our_stacks(uintptr_t address) {
  return address >= MUZZ_STACKS_START && address < MUZZ_FRAMES_START;
}

/* On a fake stack, returning has already poisoned nearly all that this would. A stack that the
 * program provided is the program's to use again. */
void muzz_bury_stack(void) {
  uintptr_t here = (uintptr_t)__builtin_frame_address(0), end = pthread_self();
  if (has_fake_stack() || !is_on_our_stacks(here) || end - here >= MOST_THREAD_LOCALS) return;
  if (!*buried_bytes) *buried_bytes = end - here + BURIED_BYTES;
  muzz_poison(end - *buried_bytes, end, MUZZ_POISON_DEAD_THREAD);
}

void muzz_revive_stack(void) {
  uintptr_t end = pthread_self(), start = end - *buried_bytes;
  if (is_on_our_stacks(end) && *muzz_shadow(start) == MUZZ_POISON_DEAD_THREAD)
    muzz_poison(start, end, 0);
}
#endif

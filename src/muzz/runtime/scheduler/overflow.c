/* Tells a stack overflow of the program's from one that our instrumentation causes.
 *
 * Instrumented frames are larger than the program's own, by an amount that differs from function to
 * function. So a thread starts with about the stack that it asked for. If that overflows, we
 * estimate what the program's own build would have used, erring low. Only if that is too much as
 * well is it a crash; otherwise the program starts again with larger stacks. */
#include "core.h"
#include "detect/memory/shadow.h"
#include "stacks.h"

#include <unwind.h>

enum {
  /* The most that our hooks have on the stack, with the dynamic linker's frames under them. */
  OWN_BYTES = 8 << 10,
  /* Calling a hook can make a function save six more registers. */
  SAVED_BYTES = 48,
  /* A frame with redzones is aligned twice to 32 bytes, and keeps some pointers to itself. */
  ALIGNING_BYTES = 128,
  SMALLEST_FRAME = 16,
  /* The innermost frames stand for the rest: unwinding a whole overflowed stack takes a second. */
  SAMPLED_FRAMES = 256,
  /* Stacks grow to at most this many times what was asked for, and to at most LARGEST_STACK. */
  MOST_GROWTH = 16,
  LARGEST_STACK = 1 << 30,
};

size_t muzz_small_stack_bytes(size_t wanted) {
  size_t extra = wanted * muzz_shared->setup.stack_extra_percent / 100;
  return MUZZ_ROUND_UP(wanted + extra, MUZZ_PAGE);
}

#ifdef MUZZ_FAST
/* From instrument/untrapped.ld. */
extern const char __muzz_text_start[], __muzz_text_end[];

struct sample {
  uintptr_t sp, start, end, top;
  size_t frames;
  bool in_hook;   /* the frame before this one was ours */
  uintptr_t call; /* the highest return address, which names a recursion wherever it was cut */
};

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *argument) {
  struct sample *sample = argument;
  uintptr_t address = _Unwind_GetCFA(context);
  if (address < sample->end || address > sample->top) return _URC_NO_REASON;
  /* The frames of a hook, and of what it has called, are not the program's. */
  if (sample->in_hook) sample->start = sample->end = address, sample->frames = 0;
  sample->in_hook =
      address - sample->sp < OWN_BYTES && _Unwind_GetIP(context) - (uintptr_t)__muzz_text_start <
                                              (size_t)(__muzz_text_end - __muzz_text_start);
  if (address == sample->end) return _URC_NO_REASON;
  sample->end = address;
  bool is_recursion = ++sample->frames > SAMPLED_FRAMES / 2;
  if (is_recursion && _Unwind_GetIP(context) > sample->call) sample->call = _Unwind_GetIP(context);
  return sample->frames < SAMPLED_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct sample take_sample(uintptr_t sp, uintptr_t top) {
  struct sample sample = {sp, sp, sp, top};
  muzz_scheduling = muzz_checking_memory = false; /* the unwinder is no part of the run */
  _Unwind_Backtrace(count_frame, &sample);
  muzz_scheduling = muzz_checking_memory = true;
  return sample;
}

/* Poisoned bytes are redzones, or variables out of scope whose place the compiler would reuse. */
static size_t uninstrumented_bytes(struct sample sample) {
  uintptr_t sp = sample.start, top = sample.top;
  ptrdiff_t frames = sample.frames ? sample.frames * (top - sp) / (sample.end - sp) : 1;
  ptrdiff_t bytes = -frames * SAVED_BYTES;
  for (const uint8_t *shadow = muzz_shadow(sp); shadow < muzz_shadow(top); shadow++) {
    if (*shadow < MUZZ_GRANULE) bytes += MUZZ_GRANULE;
    if (*shadow == MUZZ_POISON_FRAME_LEFT && shadow[1] != *shadow) bytes -= ALIGNING_BYTES;
  }
  return bytes > frames * SMALLEST_FRAME ? bytes : frames * SMALLEST_FRAME;
}

bool muzz_check_overflow(uintptr_t sp, uintptr_t address, size_t limit) {
  const struct muzz_thread *self = muzz_current;
  struct muzz_setup *setup = &muzz_shared->setup;
  uintptr_t bottom = (uintptr_t)self->stack, top = bottom + self->stack_bytes;
  bool ours = bottom - MUZZ_STACKS_START < MUZZ_FRAMES_START - MUZZ_STACKS_START;
  if (!ours || bottom + MUZZ_PAGE - sp > LARGEST_STACK || address >= bottom ||
      address + MUZZ_PAGE < sp)
    return false;
  struct sample sample = take_sample(sp, top);
  bool in_search = sample.call && !(muzz_flags & MUZZ_RUN_RECORD);
  if (in_search && sample.call == setup->overflowing_call) return true;
  size_t used = top - sp, estimate = uninstrumented_bytes(sample);
  size_t wanted = self->number ? self->stack_wanted : limit < LARGEST_STACK ? limit : LARGEST_STACK;
  /* An eighth more than the estimate calls for, so that the next try is likely to be the last. */
  size_t needed = used * (wanted + OWN_BYTES) / estimate * 9 / 8;
  if (needed > used * MOST_GROWTH) needed = used * MOST_GROWTH;
  if (needed > wanted * MOST_GROWTH) needed = wanted * MOST_GROWTH;
  if (needed > LARGEST_STACK) needed = LARGEST_STACK;
  /* On Linux, glibc's record of a thread takes more of its stack than our outermost frames do. */
  if (estimate >= wanted + (self->number ? 0 : OWN_BYTES) || needed <= self->stack_bytes) {
    /* Filling a grown stack takes many times as long, so the search checks a recursion only once.
     */
    if (!in_search || setup->overflowing_call || setup->stack_bytes == MUZZ_USUAL_STACK)
      return true;
    setup->overflowing_call = sample.call;
    setup->stack_bytes = MUZZ_USUAL_STACK;
  } else if (self->stack_bytes < setup->stack_bytes) {
    setup->stack_extra_percent = needed * 100 / wanted - 99;
  } else {
    setup->stack_bytes = MUZZ_ROUND_UP(needed, MUZZ_PAGE);
  }
  muzz_restart();
}
#else
/* A sanitizer's threads have large stacks, and a crash that only it shows is no finding. */
bool muzz_check_overflow(uintptr_t sp, uintptr_t address, size_t limit) { return false; }
#endif

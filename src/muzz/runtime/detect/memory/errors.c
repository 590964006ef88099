/* Decides what kind of error a poisoned access is, and ends the run with it. */
#ifdef MUZZ_FAST
#include "block.h"
#include "cost.h"
#include "os/os.h"

#include <signal.h>

/* A thread's stack and thread-local storage lie just below its pthread_t. */
#define OWN_STACK_BYTES (2UL << 20)

bool muzz_checking_memory;
/* The error that ends this run, or the first that start-up made. */
static const char *error_name;
static uintptr_t error_address;
static struct muzz_memory_error error;
static bool on_fake_stack;

void muzz_prepare_memory_checks(void) {
  muzz_reserve_shadow();
  muzz_prepare_stack_checks();
  muzz_annotated = muzz_lasting(sizeof *muzz_annotated);
  muzz_find_libc();
  muzz_checking_memory = true;
}

void muzz_begin_memory_checks(void) {
  muzz_checking_memory = true;
  muzz_begin_heap_checks();
}

/* A garbage collector, or code that measures its stack by the address of a local, breaks when
 * locals are not on the real stack. So a failure counts only if it also shows without the fake
 * stack, or is an access to it. Python reads the flags back, to make the same run again. */
bool muzz_end_memory_checks(enum muzz_outcome outcome, int code) {
  muzz_checking_memory = false;
  if (muzz_likely(outcome <= MUZZ_OUTCOME_REJECTED && !code)) return false;
  if (on_fake_stack) muzz_run->flags |= MUZZ_RUN_FAKE_STACK;
  if (on_fake_stack || !(muzz_run->flags & MUZZ_RUN_FAKE_STACK)) return false;
  muzz_run->flags &= ~MUZZ_RUN_FAKE_STACK;
  return muzz_frames_top && outcome >= MUZZ_OUTCOME_CRASH && outcome <= MUZZ_OUTCOME_LIVELOCK;
}

static _Noreturn void fail(void) {
  on_fake_stack = error_address - MUZZ_FRAMES_START < MUZZ_FRAMES_BYTES;
  muzz_shared->record.address = error_address;
  muzz_shared->record.memory_error = error;
  muzz_end_run(MUZZ_OUTCOME_MEMORY, 0, error_name);
}

static void report(const char *name, uintptr_t address, struct muzz_memory_error found) {
  if (!muzz_checking_memory || (muzz_starting && error_name)) return;
  error_name = name;
  error_address = address;
  error = found;
  muzz_tell_history(&error);
  if (!muzz_starting) fail();
  muzz_capture_event(&error.in_startup);
}

/* Inlined, its large argument would take room in the frame of every call of free. */
__attribute__((noinline)) void muzz_memory_error(const char *name, uintptr_t address,
                                                 struct muzz_object object) {
  report(name, address,
         (struct muzz_memory_error){.object = object.start, .object_size = object.size});
}

void muzz_report_early_error(void) {
  if (muzz_unlikely(error_name) && !(muzz_flags & MUZZ_RUN_LENIENT)) fail();
}

static bool is_of_frame(uint8_t poison) {
  return (poison >= MUZZ_POISON_FRAME_LEFT && poison <= MUZZ_POISON_RETURNED) ||
         poison == MUZZ_POISON_OUT_OF_SCOPE || poison == MUZZ_POISON_ALLOCA_LEFT ||
         poison == MUZZ_POISON_ALLOCA_RIGHT;
}

/* Returns null for poison that is stale. */
static const char *classify(uintptr_t address, struct muzz_object *object, uintptr_t *function) {
  const uint8_t *shadow = muzz_shadow(address);
  /* A granule that is partly usable ends an object, and the next one says of what kind. */
  uint8_t poison = shadow[*shadow < MUZZ_GRANULE];
  if (is_of_frame(poison)) {
    *object = muzz_find_variable(address, poison, function);
    if (poison == MUZZ_POISON_RETURNED) return "stack-use-after-return";
    if (!object->start) return NULL;
    return poison == MUZZ_POISON_OUT_OF_SCOPE ? "stack-use-after-scope" : "stack-buffer-overflow";
  }
  switch (poison) {
  case MUZZ_POISON_HEAP_HEADER:
  case MUZZ_POISON_HEAP_REDZONE:
  case MUZZ_POISON_FREED:
    *object = muzz_find_block(address);
    return poison == MUZZ_POISON_FREED ? "heap-use-after-free" : "heap-buffer-overflow";
  case MUZZ_POISON_GLOBAL:
    *object = muzz_find_global(address);
    return "global-buffer-overflow";
  case MUZZ_POISON_ANNOTATED:
  case MUZZ_POISON_CONTAINER:
    *object = muzz_find_block(address);
    return poison == MUZZ_POISON_ANNOTATED ? "use-after-poison" : "container-overflow";
  case MUZZ_POISON_DEAD_THREAD:
    /* A real thread still runs libc's clean-up after its end, and that may call the program. */
    return pthread_self() - address < OWN_STACK_BYTES ? NULL : "use-after-thread-exit";
  default:
    return NULL;
  }
}

/* To wait until so large a block is filled would take seconds, in each run that confirms it. */
static bool is_too_much(uintptr_t address, size_t size) {
  uint64_t limit = muzz_shared ? muzz_shared->setup.memory_bytes : 0;
  if (muzz_likely(size <= limit || !limit) || *muzz_shadow(address)) return false;
  struct muzz_object block = muzz_find_block(address);
  return address - block.start < block.size && size <= block.start + block.size - address;
}

__attribute__((noinline)) void muzz_examine_access(uintptr_t address, size_t size, size_t whole,
                                                   bool writes) {
  if (!muzz_checking_memory || (!writes && muzz_flags & MUZZ_RUN_LENIENT)) return;
  if (muzz_starting && error_name) return;
  if (writes && is_too_much(address, size)) muzz_pass_memory_limit();
  for (uintptr_t bad; (bad = muzz_first_poisoned(address, size)); *muzz_shadow(bad) = 0) {
    struct muzz_object object = {0};
    uintptr_t function = 0;
    const char *name = classify(bad, &object, &function);
    if (!name) continue;
    return report(name, bad,
                  (struct muzz_memory_error){whole, object.start, object.size, function, writes});
  }
  muzz_count_range(size, writes);
}
#endif

/* Calls through a pointer into prebuilt code, which are steps on its state as direct calls are. */
#include "core.h"
#include "explore/explore.h"
#include "os/text.h"

#include <link.h>

enum { NO_STATE = UINT32_MAX, REMEMBERED = 64 };

extern const char __executable_start[];

/* The C and C++ libraries mostly share nothing: see instrument/marking/hidden_state.py. */
static const char *const standard[] = {"libc.",    "libm.",      "libmvec.",   "libstdc++.",
                                       "libc++",   "libgcc_s.",  "libunwind.", "libatomic.",
                                       "ld-linux", "linux-vdso."};

static struct callee {
  uintptr_t code;
  uint32_t state;
} remembered[REMEMBERED];

/* A library that the program never names, as it only opens it, shares the last state. */
static uint32_t state_of(const char *path) {
  const char *name = path;
  for (const char *at = path; *at; at++)
    if (*at == '/') name = at + 1;
  for (size_t i = 0; i < MUZZ_COUNT(standard); i++)
    if (os_skip(name, standard[i])) return NO_STATE;
  for (uint32_t i = 0; i < MUZZ_STATES_LIBRARIES && __muzz_program.libraries[i]; i++)
    if (os_same(name, __muzz_program.libraries[i])) return i;
  return MUZZ_STATES_LIBRARIES - 1;
}

static int look_in(struct dl_phdr_info *file, size_t size, void *argument) {
  (void)size;
  struct callee *callee = argument;
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
       part++) {
    if (part->p_type != PT_LOAD || callee->code - file->dlpi_addr - part->p_vaddr >= part->p_memsz)
      continue;
    callee->state = state_of(file->dlpi_name);
    return true;
  }
  return false;
}

static uint32_t find_state(uintptr_t code) {
  /* The address of a function that the executable imports is that of its stub. */
  bool is_stub = code >= (uintptr_t)__executable_start && code < (uintptr_t)__muzz_text_start;
  struct callee callee = {is_stub ? muzz_follow_stub(code) : code, NO_STATE};
  /* The loader's lock is no part of the run. */
  muzz_scheduling = false;
  dl_iterate_phdr(look_in, &callee);
  muzz_scheduling = true;
  return callee.state;
}

static uint32_t state_at(const void *code) {
  struct callee *callee = &remembered[muzz_mix((uintptr_t)code, 0) % REMEMBERED];
  if (callee->code != (uintptr_t)code)
    *callee = (struct callee){(uintptr_t)code, find_state((uintptr_t)code)};
  return callee->state;
}

MUZZ_ALIGNS_STACK void __muzz_call_through(const void *code) {
  if (!muzz_scheduling || muzz_live_count == 1 || !code) return;
  uint32_t state = state_at(code);
  if (state != NO_STATE) __muzz_call(__muzz_site, state);
}

/* A library that was entered before there were threads may get control back while there are. */
MUZZ_ALIGNS_STACK void __muzz_called_back(const void *code) {
  if (muzz_exploring && muzz_scheduling && muzz_thread_count > 1 && state_at(code) != NO_STATE)
    muzz_explore_library();
}

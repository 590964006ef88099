/* Recognises a spin that single steps have found before, with two traps in place of hundreds.
 *
 * A stalled thread gets a breakpoint at that spin's lowest address. If it comes there twice with
 * the same registers, it is spinning. If its stack pointer is the one that the spin had, the loop
 * is the same too, and so the thread stands where single steps would have left it. */
#include "core.h"
#include "libraries.h"

#include <link.h>
#include <sys/mman.h>

enum {
  STACK_POINTERS = 64,
  MOST_LIBRARIES = 128,
  /* One turn may pass the address several times, but a computation would do so without end. */
  MOST_PASSES = 8,
};

/* The reset leaves code alone, so a breakpoint outlasts a run. */
static struct {
  uintptr_t pc;
  uint64_t places[STACK_POINTERS]; /* hashes of an address and a stack pointer */
  uint8_t replaced;                /* by the breakpoint */
  bool is_set, is_stepping_over;
  uint32_t passes_left;
  uint64_t latest; /* the state at the previous pass in a known place, or 0 */
} *known;

static struct code {
  uintptr_t start, size;
} libraries[MOST_LIBRARIES];
static uint32_t library_count;

static int note_code(struct dl_phdr_info *file, size_t size, void *unused) {
  (void)size, (void)unused;
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && part->p_flags == (PF_R | PF_X) && library_count < MOST_LIBRARIES)
      libraries[library_count++] = (struct code){file->dlpi_addr + part->p_vaddr, part->p_memsz};
  return false;
}

void muzz_prepare_known_spins(void) {
  known = muzz_lasting(sizeof *known);
  if (muzz_shared->setup.threading == MUZZ_THREADING_FIBERS) dl_iterate_phdr(note_code, NULL);
}

static bool set_breakpoint(bool on) {
  uint8_t *code = (uint8_t *)known->pc;
  uintptr_t page = known->pc & -MUZZ_PAGE;
  if (on == known->is_set ||
      muzz_syscall(SYS_mprotect, page, MUZZ_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC))
    return false;
  if (on) known->replaced = *code;
  *code = on ? MUZZ_BREAKPOINT : known->replaced;
  known->is_set = on;
  muzz_syscall(SYS_mprotect, page, MUZZ_PAGE, PROT_READ | PROT_EXEC);
  return true;
}

void muzz_stop_awaiting(void) {
  known->passes_left = 0;
  set_breakpoint(false);
}

static uint64_t place_of(const ucontext_t *context) {
  return muzz_mix(MUZZ_PC(context), MUZZ_SP(context));
}

/* Code that the program itself has loaded or generated may be gone by the next run. */
void muzz_remember_spin(const ucontext_t *context) {
  uintptr_t pc = MUZZ_PC(context);
  uint64_t place = place_of(context);
  for (const struct code *code = libraries; code < libraries + library_count; code++) {
    if (pc - code->start >= code->size) continue;
    known->pc = pc;
    known->places[place % STACK_POINTERS] = place;
  }
}

/* A recorded run keeps to single steps, so that nothing in it depends on earlier runs. */
bool muzz_await_known_spin(void) {
  if (!known->pc || muzz_flags & MUZZ_RUN_RECORD) return false;
  known->passes_left = MOST_PASSES;
  known->latest = 0;
  return set_breakpoint(true);
}

enum muzz_probe muzz_probe_known_spin(const siginfo_t *info, ucontext_t *context, bool is_stalled) {
  if (known->is_stepping_over && info->si_code == TRAP_TRACE) {
    known->is_stepping_over = false;
    muzz_single_step(context, false);
    set_breakpoint(known->passes_left);
    return MUZZ_PROBING;
  }
  if (!known->is_set || muzz_breakpoint_at(context) != known->pc) return MUZZ_NOT_PROBING;
  set_breakpoint(false);
  MUZZ_PC(context) = (greg_t)known->pc;
  if (!is_stalled || !known->passes_left--) return known->passes_left = 0, MUZZ_PROBING;
  uint64_t state = muzz_state_of(context), place = place_of(context);
  if (state == known->latest) return MUZZ_SPINNING;
  if (known->places[place % STACK_POINTERS] == place) known->latest = state;
  known->is_stepping_over = true;
  muzz_single_step(context, true);
  return MUZZ_PROBING;
}

/* Spare stacks. A system call takes the kernel none of the program's stack, but takes us tens of
 * kilobytes. So on a coroutine's stack, a signal stack or a nearly full one, we move off it. */
#include "os/os.h"
#include "stacks.h"

/* A signal handler of the program's may run on one too. */
enum { SPARE_BYTES = 256 << 10 };

void __asan_unpoison_memory_region(const volatile void *start, size_t size);

/* Lies at the top of its stack. */
static struct spare {
  struct spare *next;
  const struct muzz_thread *user;
  uintptr_t came_from;
} *spares;

static struct spare *spare_at(uintptr_t address) {
  struct spare *spare = spares;
  while (spare && (uintptr_t)spare - address >= SPARE_BYTES) spare = spare->next;
  return spare;
}

void muzz_free_spare_stacks(const struct muzz_thread *thread) {
  for (struct spare *spare = spares; spare; spare = spare->next)
    if (spare->user == thread) spare->user = NULL;
}

char *muzz_find_room(uintptr_t sp) {
  const struct muzz_thread *self = muzz_current;
  struct spare *spare = spare_at(sp);
  if (muzz_has_room(sp) || (spare && (uintptr_t)spare - sp < SPARE_BYTES - MUZZ_ROOM))
    return (char *)sp - MUZZ_RED_ZONE;
  /* A thread that is back on its own stack has left by a long jump any spare that it still has. */
  if (sp - (uintptr_t)self->stack < self->stack_bytes) muzz_free_spare_stacks(self);
  for (spare = spares; spare && spare->user;) spare = spare->next;
  if (!spare) {
    spare = (struct spare *)((char *)muzz_allocate(SPARE_BYTES + sizeof *spare) + SPARE_BYTES);
    spare->next = spares;
    spares = spare;
  }
#ifdef MUZZ_ASAN
  __asan_unpoison_memory_region((char *)spare - SPARE_BYTES, SPARE_BYTES);
#endif
  spare->user = self;
  spare->came_from = sp;
  return (char *)spare;
}

void muzz_leave_room(uintptr_t top, uintptr_t sp) {
  struct spare *spare = spare_at(top);
  if (spare && spare != spare_at(sp)) spare->user = NULL;
}

void muzz_call_with_room(void (*routine)(void *), void *argument) {
  uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
  /* Where the kernel schedules, we do not know which thread this is. */
  if (muzz_os_forked || muzz_shared->setup.threading == MUZZ_THREADING_KERNEL)
    return routine(argument);
  char *top = muzz_find_room(sp);
  if (top == (char *)sp - MUZZ_RED_ZONE) return routine(argument);
  muzz_call_on_stack(argument, routine, top);
  muzz_leave_room((uintptr_t)top, sp);
}

uintptr_t muzz_program_stack_pointer(void) {
  uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
  for (const struct spare *spare; (spare = spare_at(sp));) sp = spare->came_from;
  return sp;
}

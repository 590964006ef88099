/* The target's signals. The kernel never sees their handlers or masks: we queue each signal, and
 * the thread that takes it calls the handler at its next scheduling point. */
#include "atomics/atomics.h"
#include "os/layer.h"
#include "scheduler/stacks.h"

#include <sys/resource.h>
#include <unwind.h>

/* From this number on, signals are real-time ones: several of one kind can be pending. */
#define FIRST_QUEUED 32
#define UNBLOCKABLE (OS_BIT(SIGKILL) | OS_BIT(SIGSTOP))
/* Signals whose default action is nothing. That includes stopping, as nobody would continue us. */
#define HARMLESS                                                                                   \
  (OS_BIT(SIGCHLD) | OS_BIT(SIGURG) | OS_BIT(SIGWINCH) | OS_BIT(SIGCONT) | OS_BIT(SIGSTOP) |       \
   OS_BIT(SIGTSTP) | OS_BIT(SIGTTIN) | OS_BIT(SIGTTOU))

struct pending {
  struct pending *next;
  uint64_t key; /* of the thread that it is for, unless `to_process` */
  bool to_process;
  siginfo_t info;
};

struct action os_actions[65];
static struct pending *spare;
/* The fault that a handler of the target's is dealing with. */
static struct fault {
  int signal;
  uintptr_t address, pc;
  uintptr_t caller; /* on the stack for as long as the handler runs */
} fault;

static bool ignored(int signal) {
  void *handler = os_actions[signal].handler;
  return handler == SIG_IGN || (handler == SIG_DFL && OS_BIT(signal) & HARMLESS);
}

static bool meant_for(const struct pending *entry, const struct muzz_thread *thread) {
  return entry->to_process || entry->key == thread->key;
}

static bool accepts(const struct muzz_thread *thread, int signal) {
  return (~thread->signal_mask | (thread->os ? thread->os->awaited : 0)) & OS_BIT(signal);
}

/* Like the kernel, prefers the main thread for a signal to the process. */
static void alert_taker(const struct pending *entry) {
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (!meant_for(entry, thread) || !accepts(thread, entry->info.si_signo)) continue;
    thread->attention = true;
    if (thread->state == MUZZ_WAITING) muzz_wake(thread, MUZZ_INTERRUPTED);
    return;
  }
}

bool os_post(struct muzz_thread *thread, const siginfo_t *info) {
  int signal = info->si_signo;
  const struct muzz_thread *first = thread ? thread : muzz_live[0];
  if (ignored(signal) && !(first->signal_mask & OS_BIT(signal))) return true;
  /* No thread sends a timer's signal, so it is ordered only after the call that set the timer. */
  if (info->si_code != SI_TIMER && info->si_code <= 0) muzz_release(&os_actions[signal]);

  struct pending **link = &os.pending;
  for (; *link; link = &(*link)->next) {
    const struct pending *entry = *link;
    bool same_taker = thread ? !entry->to_process && entry->key == thread->key : entry->to_process;
    bool same_timer = info->si_code == SI_TIMER && entry->info.si_code == SI_TIMER &&
                      entry->info.si_timerid == info->si_timerid;
    if (same_taker && entry->info.si_signo == signal && (signal < FIRST_QUEUED || same_timer))
      return false;
  }
  struct pending *entry = spare ? spare : muzz_allocate(sizeof *entry);
  spare = entry->next;
  entry->next = NULL;
  entry->key = thread ? thread->key : 0;
  entry->to_process = !thread;
  muzz_copy(&entry->info, info, sizeof *info);
  *link = entry;
  alert_taker(entry);
  os_refresh_signal_descriptors();
  return true;
}

static void drop(struct pending **link) {
  struct pending *entry = *link;
  *link = entry->next;
  entry->next = spare;
  spare = entry;
  os_refresh_signal_descriptors();
}

/* A thread takes its own signals before those of the process, and then the lowest. */
static bool comes_before(const struct pending *one, const struct pending *other) {
  if (one->to_process != other->to_process) return other->to_process;
  return one->info.si_signo < other->info.si_signo;
}

bool os_take(uint64_t set, siginfo_t *info) {
  struct pending **first = NULL;
  for (struct pending **link = &os.pending; *link; link = &(*link)->next) {
    int signal = (*link)->info.si_signo;
    if (!(set & OS_BIT(signal)) || !meant_for(*link, muzz_current)) continue;
    if (!first || comes_before(*link, *first)) first = link;
  }
  if (!first) return false;
  muzz_copy(info, &(*first)->info, sizeof *info);
  drop(first);
  muzz_acquire(&os_actions[info->si_signo]);
  muzz_weak_kernel();
  /* This thread may have been alerted for a second signal too, which another must now take. */
  for (struct pending *entry = os.pending; entry; entry = entry->next) alert_taker(entry);
  return true;
}

uint64_t os_pending(bool anywhere) {
  uint64_t set = 0;
  for (struct pending *entry = os.pending; entry; entry = entry->next)
    if (anywhere || meant_for(entry, muzz_current)) set |= OS_BIT(entry->info.si_signo);
  return set;
}

void os_discard(int signal) {
  if (!ignored(signal)) return;
  for (struct pending **link = &os.pending; *link;)
    if ((*link)->info.si_signo == signal)
      drop(link);
    else
      link = &(*link)->next;
}

void os_discard_from_timer(int id) {
  for (struct pending **link = &os.pending; *link; link = &(*link)->next)
    if ((*link)->info.si_code == SI_TIMER && (*link)->info.si_timerid == id) return drop(link);
}

void os_set_mask(uint64_t mask) {
  muzz_current->signal_mask = mask & ~UNBLOCKABLE;
  if (muzz_current->os) muzz_current->os->mask_after_wait = NULL;
  for (struct pending *entry = os.pending; entry; entry = entry->next) alert_taker(entry);
}

bool os_wait_with_mask(const uint64_t *mask, const uint64_t *old) {
  os_set_mask(*mask);
  os_thread()->mask_after_wait = old;
  os_thread()->interrupted = 0;
  if (muzz_current->attention) muzz_os_attend();
  return os_thread()->interrupted;
}

bool os_on_signal_stack(void) {
  const stack_t *stack = &os_thread()->signal_stack;
  return muzz_program_stack_pointer() - (uintptr_t)stack->ss_sp < stack->ss_size;
}

struct delivery {
  void (*handler)(int, siginfo_t *, void *);
  siginfo_t *info;
  ucontext_t *context;
};

static void deliver(void *argument) {
  const struct delivery *delivery = argument;
  /* The kernel stacks up a frame for each signal that is due, so the last handler runs first. */
  if (muzz_current->attention) muzz_os_attend();
  delivery->handler(delivery->info->si_signo, delivery->info, delivery->context);
}

static void deliver_on(const stack_t *stack, struct delivery *delivery) {
#ifdef MUZZ_ASAN
  /* If the handler leaves by a long jump, AddressSanitizer cannot clear the frames that it skips.
   */
  void __asan_unpoison_memory_region(const volatile void *start, size_t size);
  __asan_unpoison_memory_region(muzz_current->stack, muzz_current->stack_bytes);
  __asan_unpoison_memory_region(stack->ss_sp, stack->ss_size);
#endif
  muzz_call_on_stack(delivery, deliver, (char *)stack->ss_sp + stack->ss_size);
}

static void call_handler(siginfo_t *info, ucontext_t *context) {
  int signal = info->si_signo;
  struct action action = os_actions[signal];
  uint64_t mask = muzz_current->signal_mask;
  uint64_t mask_after = os_thread()->mask_after_wait ? *os_thread()->mask_after_wait : mask;
  uint32_t site = __muzz_site;
  if (action.flags & SA_RESETHAND) os_actions[signal].handler = SIG_DFL;
  os_set_mask(mask | action.mask | (action.flags & SA_NODEFER ? 0 : OS_BIT(signal)));
  /* The handler may read and change the mask in its context, but a fault's context is also the
   * kernel's, whose own mask must stay empty. */
  uint64_t *saved_mask = (uint64_t *)&context->uc_sigmask;
  *saved_mask = mask_after;
  struct delivery delivery = {action.handler, info, context};
  if (action.flags & SA_ONSTACK && os_thread()->signal_stack.ss_size && !os_on_signal_stack())
    deliver_on(&os_thread()->signal_stack, &delivery);
  else
    deliver(&delivery);
  os_set_mask(*saved_mask);
  *saved_mask = 0;
  __muzz_site = site;
  os_thread()->interrupted |= action.flags & SA_RESTART ? OS_RESTART : OS_FAIL;
}

__attribute__((noinline)) static void handle_fatal(siginfo_t *info, ucontext_t *context,
                                                   uintptr_t address, uintptr_t pc) {
  fault = (struct fault){info->si_signo, address, pc, (uintptr_t)__builtin_return_address(0)};
  call_handler(info, context);
  fault.signal = 0;
}

void muzz_os_attend(void) {
  siginfo_t info;
  struct muzz_thread *self = muzz_current;
  while (os_take(~self->signal_mask & ~(self->os ? self->os->awaited : 0), &info)) {
    if (ignored(info.si_signo)) continue;
    if (os_actions[info.si_signo].handler == SIG_DFL) {
      muzz_os_check_fault();
      muzz_crash(info.si_signo, 0, 0, NULL);
    }
    ucontext_t context;
    muzz_fill(&context, 0, sizeof context);
    self->attention = false;
    if (info.si_signo == SIGABRT)
      handle_fatal(&info, &context, 0, 0);
    else
      call_handler(&info, &context);
  }
  self->attention = false;
}

static bool was_raised(const siginfo_t *info) { return info->si_code <= 0; }

void os_check_fatal(int signal, siginfo_t *info, ucontext_t *context) {
  uintptr_t address = was_raised(info) ? 0 : (uintptr_t)info->si_addr;
  uintptr_t pc = was_raised(info) ? 0 : MUZZ_PC(context);
  bool overflowed = signal == SIGSEGV && os_in_charge() &&
                    muzz_check_overflow(MUZZ_SP(context), address, os_soft_limit(RLIMIT_STACK));
  void *handler = os_actions[signal].handler;
  if (os_in_charge() && handler != SIG_DFL && handler != SIG_IGN &&
      !(muzz_current->signal_mask & OS_BIT(signal)))
    return;
  /* A call through a bad pointer leaves nothing to unwind by, so it is blamed on the call. */
  bool bad_call = signal == SIGSEGV && pc == address && !was_raised(info);
  muzz_crash(signal, address, bad_call ? muzz_undo_call(context) : pc,
             overflowed ? "stack-overflow" : NULL);
}

__attribute__((disable_tail_calls)) void os_handle_fault(siginfo_t *info, ucontext_t *context) {
  muzz_acquire(&os_actions[info->si_signo]);
  handle_fatal(info, context, was_raised(info) ? 0 : (uintptr_t)info->si_addr,
               was_raised(info) ? 0 : MUZZ_PC(context));
}

static _Unwind_Reason_Code look_for_handler(struct _Unwind_Context *frame, void *found) {
  *(bool *)found |= _Unwind_GetIP(frame) == fault.caller;
  return _URC_NO_REASON;
}

/* A handler that recovered by a long jump is no longer on the stack. */
void muzz_os_check_fault(void) {
  bool found = false;
  if (fault.signal) _Unwind_Backtrace(look_for_handler, &found);
  if (!found) return;
  muzz_result->flags |= MUZZ_RESULT_HANDLED;
  /* The stack starts below the handler, or every abort would be blamed on the handler's exit. */
  muzz_crash(fault.signal, fault.address, fault.pc ? fault.pc : fault.caller, NULL);
}

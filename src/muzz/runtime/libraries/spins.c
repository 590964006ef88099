/* Preempts a thread that spins inside a prebuilt library, where no hook of ours is ever reached.
 *
 * A signal notices that nothing has happened for a while. We then single-step the thread. If its
 * registers come back to the same values, the loop cannot end until another thread acts, so the
 * thread yields, at the loop's lowest address. When the signal came makes no difference to that,
 * and so the run still repeats. */
#include "core.h"
#include "libraries.h"
#include "os/os.h"

#include <time.h>

enum {
  /* A longer loop is taken for a computation. Each single step costs microseconds. */
  LONGEST_LOOP = 1024,
  /* Once a program is known to spin, we look this often, and need not wait for Python. */
  LOOK_NS = 250000,
  /* A loop that counts its turns never repeats. It is a spin if it has the processor's pause
   * instruction, and has gone on for longer than any that gives up by itself. */
  PAUSING_NS = 20000000,
  /* With no such sign either, a switch at a chance moment is better than a false hang. */
  LONGEST_STALL_NS = 2000000000,
  /* What finding one spin adds to a run's cost, in about nanoseconds, once it is a known one. */
  SPIN_COST = 2 * LOOK_NS,
  /* A loop that ends by itself may keep its count in a frame some calls up the stack. Once it has
   * gone on for PAUSING_NS, only the top of the stack is compared. */
  STACK_WORDS = 512,
  TOP_WORDS = 16,
};

extern const char __muzz_text_start[], __muzz_text_end[];

/* This worker's timer. */
static struct {
  int id;
  bool exists;
} *timer;

static uint64_t activity;
static uint32_t looks;
static int64_t stalled_since;
static bool has_probed;
static struct probe {
  const struct muzz_thread *thread; /* null unless it is being single-stepped */
  uint64_t state;                   /* where that began */
  uintptr_t lowest;
  int64_t stall;
  uint32_t steps_left;
  bool has_repeated;
} probe;

void muzz_prepare_spins(void) {
  timer = muzz_lasting(sizeof *timer);
  muzz_prepare_known_spins();
}

static void look_again_soon(void) {
  const struct itimerspec soon = {.it_value.tv_nsec = LOOK_NS};
  if (timer->exists && muzz_shared->control.serving)
    muzz_syscall(SYS_timer_settime, timer->id, 0, &soon, 0);
}

static bool is_ours(uintptr_t pc) {
  return pc >= (uintptr_t)__muzz_text_start && pc < (uintptr_t)__muzz_text_end;
}

static uint64_t activity_now(void) {
  return muzz_mix(muzz_mix(muzz_steps, __muzz_fuel), muzz_result->cost);
}

uint64_t muzz_state_of(const ucontext_t *context) {
  uint64_t hash = muzz_hash_registers(context);
  uintptr_t sp = MUZZ_SP(context), stack = (uintptr_t)muzz_current->stack;
  /* Of a coroutine's stack we do not know the end. */
  bool is_own = sp - stack < muzz_current->stack_bytes;
  uintptr_t end = is_own ? stack + muzz_current->stack_bytes : MUZZ_ROUND_UP(sp + 1, MUZZ_PAGE);
  const uint64_t *top = (uint64_t *)sp;
  int count = probe.stall > PAUSING_NS ? TOP_WORDS : STACK_WORDS;
  uint64_t sum = 0;
  for (int i = 0; i < count && (uintptr_t)&top[i + 1] <= end; i++) sum += top[i] * (2 * i + 1);
  hash = muzz_mix(hash, sum);
  return hash;
}

static int64_t processor_time(void) {
  struct timespec now = {0};
  muzz_syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

void muzz_look_for_spin(ucontext_t *context, bool is_running) {
  look_again_soon();
  if (!is_running || probe.thread || is_ours(MUZZ_PC(context)) ||
      pthread_self() != muzz_current->handle)
    return;
  muzz_stop_awaiting();
  if (activity != activity_now()) {
    activity = activity_now();
    looks = 0;
    stalled_since = processor_time();
  }
  /* A long computation is probed ever more seldom, and so is slowed only a little. */
  looks++;
  if (looks < (timer->exists ? 1 : 2) || looks & (looks - 1)) return;
  if (muzz_instruction_at(MUZZ_PC(context)) == MUZZ_SYSTEM_CALL) return;
  probe = (struct probe){.stall = processor_time() - stalled_since};
  if (looks == 1 && muzz_await_known_spin()) return;
  /* On a busy machine the second look may come before the thread has run at all. */
  if (looks == 2 && timer->exists && probe.stall < LOOK_NS / 2) return;
  probe = (struct probe){muzz_current, muzz_state_of(context), MUZZ_PC(context),
                         probe.stall,  LONGEST_LOOP,           false};
  has_probed = true;
  muzz_single_step(context, true);
}

static enum muzz_probe judge(const ucontext_t *context) {
  uintptr_t pc = MUZZ_PC(context);
  enum muzz_instruction next = muzz_instruction_at(pc);
  if (probe.thread != muzz_current || activity != activity_now() || next == MUZZ_SYSTEM_CALL ||
      !probe.steps_left--)
    return MUZZ_NOT_PROBING;
  if (is_ours(pc)) return MUZZ_PROBING;
  if (!probe.has_repeated && muzz_state_of(context) == probe.state) {
    probe.has_repeated = true;
    probe.steps_left = LONGEST_LOOP;
  }
  if (!probe.has_repeated && pc < probe.lowest) probe.lowest = pc;
  if (probe.has_repeated && pc == probe.lowest) muzz_remember_spin(context);
  bool spins = (probe.has_repeated && pc == probe.lowest) ||
               (next == MUZZ_PAUSE && probe.stall > PAUSING_NS) || probe.stall > LONGEST_STALL_NS;
  return spins ? MUZZ_SPINNING : MUZZ_PROBING;
}

enum muzz_probe muzz_probe(const siginfo_t *info, ucontext_t *context) {
  enum muzz_probe known = muzz_probe_known_spin(info, context, activity == activity_now());
  if (known == MUZZ_SPINNING) probe.has_repeated = true;
  if (known != MUZZ_NOT_PROBING) return known;
  if (!has_probed || info->si_code != TRAP_TRACE) return MUZZ_NOT_PROBING;
  enum muzz_probe verdict = probe.thread ? judge(context) : MUZZ_NOT_PROBING;
  if (verdict == MUZZ_PROBING) return verdict;
  probe.thread = NULL;
  muzz_single_step(context, false);
  /* The trap is ours even if the probe has found nothing. */
  return verdict == MUZZ_SPINNING ? verdict : MUZZ_PROBING;
}

void muzz_leave_spin(void) {
  muzz_result->cost += SPIN_COST;
  if (muzz_on_fibers && !timer->exists) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = MUZZ_STOP_SIGNAL};
    timer->exists = !muzz_syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer->id);
    look_again_soon();
  }
  /* Going back to the loop is slow, and is of no use until another thread or a handler has run. */
  bool is_exact = probe.has_repeated;
  uint64_t news;
  uint32_t others;
  do {
    news = muzz_os_news() + muzz_deliveries;
    others = muzz_steps + 1;
    muzz_current->spins++;
    muzz_yield();
  } while (is_exact && muzz_steps == others && news == muzz_os_news() + muzz_deliveries);
}

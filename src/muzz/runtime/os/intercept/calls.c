/* Sends each of the target's system calls to its handler. */
#include "atomics/atomics.h"
#include "detect/memory/shadow.h"
#include "explore/explore.h"
#include "os/confinement.h"
#include "os/faults.h"
#include "scheduler/stacks.h"
#include "steps.h"

/* What a call adds to a run's cost, in about nanoseconds. */
#define CALL_COST 100
#define TRAP_COST 1500

struct layer os;
bool os_needs_no_trap[OS_KNOWN_CALLS];
static const struct rule *rules[OS_KNOWN_CALLS];

long os_pass(struct call *call) { return os_kernel6(call->number, call->a); }

long os_pass_and_taint(struct call *call) {
  if (!muzz_starting && !muzz_os_forked) muzz_taint();
  return os_pass(call);
}

long os_succeed(struct call *call) { return (void)call, 0; }
static long forbid(struct call *call) { return (void)call, -EPERM; }
static long lack(struct call *call) { return (void)call, -ENOSYS; }

const char *os_name(const struct call *call) { return call->made_as ?: rules[call->number]->name; }

static long give_up(struct call *call) {
  if (!muzz_os_forked) os_uncontrolled(call);
  os_need_isolation(os_name(call));
  return os_pass(call);
}

long os_uncontrolled(const struct call *call) {
  muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0, os_name(call));
}

void os_limit(const char *message) { muzz_end_run(MUZZ_OUTCOME_LIMIT, 0, message); }

#define TAINTS(name) RULE(name, os_pass_and_taint, 0)
/* clang-format off */
static const struct rule plain_rules[] = {
    /* These change nothing. */
    RULE(getuid, os_pass, 0), RULE(geteuid, os_pass, 0), RULE(getgid, os_pass, 0),
    RULE(getegid, os_pass, 0), RULE(getresuid, os_pass, 0), RULE(getresgid, os_pass, 0),
    RULE(getgroups, os_pass, 0), RULE(uname, os_pass, 0), RULE(capget, os_pass, 0),
    RULE(mincore, os_pass, 0), RULE(get_mempolicy, os_pass, 0), RULE(membarrier, os_pass, 0),
    RULE(sched_get_priority_max, os_pass, 0), RULE(sched_get_priority_min, os_pass, 0),
    RULE(sched_getattr, os_pass, 0), RULE(sched_rr_get_interval, os_pass, 0),
    RULE(ioprio_get, os_pass, 0), RULE(get_robust_list, os_pass, 0), RULE(kcmp, os_pass, 0),
    RULE(process_vm_readv, os_pass, 0), RULE(restart_syscall, os_pass, 0),
    /* These change only the process, but for good. */
    TAINTS(setuid), TAINTS(setgid), TAINTS(setreuid), TAINTS(setregid), TAINTS(setresuid),
    TAINTS(setresgid), TAINTS(setfsuid), TAINTS(setfsgid), TAINTS(setgroups), TAINTS(capset),
    TAINTS(personality), TAINTS(set_tid_address), TAINTS(pkey_alloc), TAINTS(pkey_free),
    TAINTS(pkey_mprotect), TAINTS(remap_file_pages),
    /* These only tune the kernel, or wait for a disk. */
    RULE(sync, os_succeed, 0), RULE(msync, os_succeed, 0), RULE(mlock, os_succeed, 0),
    RULE(mlock2, os_succeed, 0), RULE(munlock, os_succeed, 0), RULE(mlockall, os_succeed, 0),
    RULE(munlockall, os_succeed, 0), RULE(mbind, os_succeed, 0),
    RULE(set_mempolicy, os_succeed, 0),
    RULE(ioprio_set, os_succeed, OS_CHILD), RULE(set_robust_list, os_succeed, 0),
    /* These would hide work from us, and programs are ready for a kernel without them. */
    RULE(io_uring_setup, lack, OS_CHILD), RULE(clone3, lack, OS_CHILD),
    RULE(openat2, lack, OS_CHILD), RULE(userfaultfd, lack, 0), RULE(rseq, lack, 0),
    RULE(seccomp, lack, OS_CHILD), RULE(landlock_create_ruleset, lack, OS_CHILD),
    RULE(keyctl, lack, OS_CHILD), RULE(add_key, lack, OS_CHILD), RULE(request_key, lack, OS_CHILD),
    RULE(move_pages, lack, OS_CHILD), RULE(migrate_pages, lack, OS_CHILD),
    RULE(pidfd_open, lack, 0), RULE(perf_event_open, lack, 0),
    /* These would change the machine, or what we may do on it. */
    RULE(mount, forbid, OS_CHILD), RULE(umount2, forbid, OS_CHILD), RULE(chroot, forbid, OS_CHILD),
    RULE(pivot_root, forbid, OS_CHILD), RULE(reboot, forbid, OS_CHILD),
    RULE(swapon, forbid, OS_CHILD), RULE(swapoff, forbid, OS_CHILD),
    RULE(settimeofday, forbid, OS_CHILD), RULE(clock_settime, forbid, OS_CHILD),
    RULE(sethostname, forbid, OS_CHILD), RULE(setdomainname, forbid, OS_CHILD),
    RULE(ptrace, forbid, OS_CHILD), RULE(unshare, forbid, OS_CHILD), RULE(setns, forbid, OS_CHILD),
    /* With these, the target would wait for something that we cannot see. */
    RULE(msgget, give_up, OS_CHILD), RULE(msgsnd, give_up, OS_CHILD),
    RULE(msgrcv, give_up, OS_CHILD), RULE(semget, give_up, OS_CHILD),
    RULE(semop, give_up, OS_CHILD), RULE(semtimedop, give_up, OS_CHILD),
    RULE(shmget, give_up, OS_CHILD), RULE(mq_open, give_up, OS_CHILD),
    RULE(mq_timedsend, give_up, OS_CHILD), RULE(mq_timedreceive, give_up, OS_CHILD),
    RULE(io_setup, give_up, OS_CHILD), RULE(fanotify_init, give_up, OS_CHILD),
    RULE(vmsplice, give_up, OS_CHILD), RULE(tee, give_up, OS_CHILD),
    {0},
};
/* clang-format on */

void os_join_tables(void) {
  static const struct rule *const tables[] = {
      plain_rules,      os_clock_rules,      os_timer_rules,    os_futex_rules,
      os_signal_rules,  os_descriptor_rules, os_transfer_rules, os_readiness_rules,
      os_socket_rules,  os_file_rules,       os_mapping_rules,  os_identity_rules,
      os_process_rules, os_legacy_rules,     os_processor_rules};
  for (size_t i = 0; i < MUZZ_COUNT(tables); i++)
    for (const struct rule *rule = tables[i]; rule->name; rule++) {
      rules[rule->number] = rule;
      /* These change the registers or the signal mask that a trap returns to. */
      os_needs_no_trap[rule->number] = tables[i] != os_signal_rules &&
                                       tables[i] != os_process_rules && !(rule->flags & OS_TRAPPED);
    }
}

/* How many calls the run has made, other than those that only wait. */
static uint64_t telling_calls;

static bool only_waits(long number) {
  return number == SYS_futex || number == SYS_sched_yield || number == SYS_nanosleep ||
         number == SYS_clock_nanosleep;
}

uint64_t muzz_os_news(void) {
  /* A child process can change shared memory at any time. */
  if (os.touched & OS_TOUCHED_CHILDREN) telling_calls++;
  return telling_calls + os.draws;
}

long os_emulate(struct call *call) {
  if ((unsigned long)call->number >= OS_KNOWN_CALLS) return -ENOSYS;
  const struct rule *rule = rules[call->number];
  if (!rule) return os_pass_isolated(call);
  if (muzz_os_forked) return rule->flags & OS_CHILD ? rule->handle(call) : os_pass_for_child(call);
  if (rule->flags & OS_LEGACY) return rule->handle(call);

  if (muzz_in_opening) os_before_call(call->number);
  telling_calls += !only_waits(call->number);
  muzz_result->cost += call->context ? TRAP_COST : CALL_COST;
  os_step_before(call);
  muzz_weak_system_call(call->number);
  if (muzz_unlikely(muzz_current->cancelled)) muzz_test_cancel_in_call();
  if (rule->flags & OS_FD) {
    if ((unsigned)call->a[0] >= MUZZ_FIRST_FD) return -EBADF;
    os_use(call->a[0]);
  }
  /* What we copy while we imitate the kernel is no access of the program's. */
  uint32_t range_site = __muzz_range_site;
  __muzz_range_site = 0;
  long result = muzz_unlikely(muzz_run->plan.inject) ? os_handle_fallibly(call, rule->handle)
                                                     : rule->handle(call);
  muzz_check_call(call->number, call->a, result);
  __muzz_range_site = range_site;
  if (muzz_os_forked) return result;
  MUZZ_EXPLORE(system_call(call->number,
                           rule->flags & OS_FD && os_descriptor(call->a[0])->kind == OS_OUTPUT));
  muzz_weak_system_call(call->number);
  if (muzz_current->os && muzz_current->os->kept.fd) os_close_kept();
  if (muzz_current->attention) muzz_os_attend();
  return result;
}

static void emulate_in_place(void *call) { ((struct call *)call)->number = os_emulate(call); }

long os_emulate_with_room(struct call *call) {
  if (muzz_likely(muzz_has_room((uintptr_t)call))) return os_emulate(call);
  muzz_call_with_room(emulate_in_place, call);
  return call->number;
}

long os_call6(long number, long a, long b, long c, long d, long e, long f) {
  long result = os_emulate_with_room(&(struct call){number, {a, b, c, d, e, f}, NULL});
  if (!OS_FAILED(result)) return result;
  errno = -result;
  return -1;
}

struct muzz_os_thread *os_state(struct muzz_thread *thread) {
  if (!thread->os) thread->os = muzz_allocate(sizeof *thread->os);
  return thread->os;
}

long os_wait(const struct call *call, enum muzz_op op, const void *object, int64_t deadline,
             bool restartable) {
  struct muzz_thread *self = muzz_current;
  /* A request may have come while this thread stood at the call's scheduling point. */
  if (self->cancelled) muzz_test_cancel_in_call();
  muzz_os_interrupted(true);
  enum muzz_wake why = muzz_block(op, object, deadline, true);
  if (why == MUZZ_WOKEN) return 0;
  if (why == MUZZ_TIMED_OUT) return -ETIMEDOUT;
  if (self->attention) muzz_os_attend();
  if (self->cancelled) muzz_test_cancel_in_call();
  return muzz_os_interrupted(restartable) ? -EINTR : 0;
}

bool muzz_os_interrupted(bool restartable) {
  struct muzz_os_thread *own = muzz_current->os;
  if (!own) return false;
  unsigned interrupted = own->interrupted;
  own->interrupted = 0;
  return interrupted & (restartable ? OS_FAIL : OS_FAIL | OS_RESTART);
}

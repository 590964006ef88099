/* What a program can learn about itself and its machine, made the same in every run. */
#include "choices/choices.h"
#include "explore/explore.h"
#include "layer.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#define NICE_ZERO 20 /* what the getpriority system call returns for a niceness of 0 */

static struct rlimit limits[RLIM_NLIMITS];
static uint32_t limits_set;

void os_random(void *buffer, size_t size) {
  uint64_t stream = muzz_mix(muzz_random_stream(), 1);
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = muzz_mix(stream, ++os.draws);
    muzz_copy((char *)buffer + at, &word, OS_MIN(size - at, 8));
  }
}

static long get_random(struct call *call) {
  os_random((void *)call->a[0], call->a[1]);
  return call->a[1];
}

static long get_id(struct call *call) {
  if (call->number == SYS_gettid) return OS_PID + muzz_current->number;
  return call->number == SYS_getppid ? OS_PID - 1 : OS_PID;
}

static long get_parent(struct call *call) {
  if (!muzz_os_forked) return get_id(call);
  long parent = os_pass(call);
  return parent == os_ledger->worker ? OS_PID : parent;
}

/* Priorities have no effect on the schedule. libc keeps those of the threads that it names. */
static long use_policy(struct call *call) {
  struct muzz_thread *thread = (int)call->a[0] ? os_find_thread(call->a[0]) : muzz_current;
  struct muzz_os_thread *state = thread ? os_state(thread) : &(struct muzz_os_thread){0};
  if (call->number == SYS_sched_getscheduler) return state->policy;
  if (call->number == SYS_sched_getparam) return *(int *)call->a[1] = state->priority, 0;
  bool with_policy = call->number == SYS_sched_setscheduler;
  const int *priority = (int *)call->a[1 + with_policy];
  int policy = with_policy ? call->a[1] & ~SCHED_RESET_ON_FORK : state->policy;
  if (!priority) return -EINVAL;
  long least = muzz_syscall(SYS_sched_get_priority_min, policy);
  long most = muzz_syscall(SYS_sched_get_priority_max, policy);
  if ((thread || with_policy) && (least < 0 || *priority < least || *priority > most))
    return -EINVAL;
  state->policy = policy;
  state->priority = *priority;
  return 0;
}

static long use_nice_value(struct call *call) {
  int wanted = call->a[2];
  if (call->number == SYS_getpriority) return NICE_ZERO - os_thread()->nice;
  os_thread()->nice = wanted < -NICE_ZERO ? -NICE_ZERO : OS_MIN(wanted, NICE_ZERO - 1);
  return 0;
}

static long get_machine(struct call *call) {
  struct sysinfo *machine = (struct sysinfo *)call->a[0];
  long result = os_pass(call);
  if (result) return result;
  machine->uptime = 1000 + muzz_now / OS_SECOND;
  machine->loads[0] = machine->loads[1] = machine->loads[2] = 0;
  machine->freeram = machine->totalram / 2;
  machine->sharedram = machine->bufferram = 0;
  machine->freeswap = machine->totalswap;
  machine->procs = 1;
  return 0;
}

/* A real limit would bind us too, and could not be lifted. So we keep them here, and enforce only
 * those on descriptors and on the stack. */
static long use_limit(struct call *call) {
  bool both = call->number == SYS_prlimit64;
  unsigned resource = call->a[both];
  const struct rlimit *wanted = (void *)(both                            ? call->a[2]
                                         : call->number == SYS_setrlimit ? call->a[1]
                                                                         : 0);
  struct rlimit *old = (void *)(both ? call->a[3] : call->number == SYS_getrlimit ? call->a[1] : 0);
  if (resource >= RLIM_NLIMITS || (wanted && wanted->rlim_cur > wanted->rlim_max)) return -EINVAL;
  struct rlimit before = {MUZZ_FIRST_FD, MUZZ_FIRST_FD};
  if (limits_set >> resource & 1)
    before = limits[resource];
  else if (resource != RLIMIT_NOFILE)
    muzz_syscall(SYS_getrlimit, resource, &before);
  if (wanted) {
    limits[resource] = *wanted;
    limits_set |= 1U << resource;
    if (resource == RLIMIT_NOFILE) os.descriptor_limit = OS_MIN(wanted->rlim_cur, UINT32_MAX);
  }
  if (old) *old = before;
  return 0;
}

uint64_t os_soft_limit(int resource) {
  struct rlimit limit = {0};
  use_limit(&(struct call){SYS_getrlimit, {resource, (long)&limit}});
  return limit.rlim_cur;
}

void os_set_name(struct muzz_thread *thread, const char *name) {
  char *kept = os_state(thread)->name;
  for (size_t i = 0; i < OS_NAME_BYTES - 1; i++) kept[i] = *name ? *name++ : 0;
}

static long control_process(struct call *call) {
  switch ((int)call->a[0]) {
  case PR_SET_NAME:
    os_set_name(muzz_current, (char *)call->a[1]);
    return 0;
  case PR_GET_NAME:
    if (muzz_live_count > 1) muzz_withhold(MUZZ_ESCAPE_NAME);
    muzz_copy((void *)call->a[1], os_thread()->name, OS_NAME_BYTES);
    return 0;
  case PR_SET_SECCOMP:
  case OS_SET_DISPATCH:
    return -EINVAL;
  case PR_SET_PDEATHSIG:
  case PR_SET_DUMPABLE:
  case PR_SET_TIMERSLACK:
  case PR_SET_PTRACER:
  case PR_SET_NO_NEW_PRIVS:
  case PR_SET_THP_DISABLE:
  case PR_SET_CHILD_SUBREAPER:
    return 0;
  default:
    return os_pass_and_taint(call);
  }
}

const struct rule os_identity_rules[] = {
    RULE(getpid, get_id, 0),
    RULE(gettid, get_id, 0),
    RULE(getpgid, get_id, 0),
    RULE(getsid, get_id, 0),
    RULE(getppid, get_parent, OS_CHILD),
    RULE(setsid, get_id, OS_CHILD),
    RULE(setpgid, os_succeed, OS_CHILD),
    RULE(getrandom, get_random, 0),
    RULE(sched_getscheduler, use_policy, 0),
    RULE(sched_setscheduler, use_policy, 0),
    RULE(sched_getparam, use_policy, 0),
    RULE(sched_setparam, use_policy, 0),
    RULE(sched_setattr, os_succeed, 0),
    RULE(getpriority, use_nice_value, OS_CHILD),
    RULE(setpriority, use_nice_value, OS_CHILD),
    RULE(sysinfo, get_machine, 0),
    RULE(getrlimit, use_limit, 0),
    RULE(setrlimit, use_limit, 0),
    RULE(prlimit64, use_limit, 0),
    RULE(prctl, control_process, 0),
    {0},
};

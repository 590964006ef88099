/* Parts of the layer that are still being written. */
#include "layer.h"

int64_t muzz_os_alarm = MUZZ_NEVER;
bool muzz_os_forked;
void muzz_os_ring(void) {}
bool muzz_os_idle(bool timers) { return false; }
static long leave(struct call *call) { muzz_end_run(MUZZ_OUTCOME_OK, call->a[0] & 255, NULL); }
static long pid(struct call *call) { return OS_PID; }
static long tid(struct call *call) { return OS_PID + muzz_current->number; }
static long open_file(struct call *call) {
  os_deliver_input();
  return os_opened(os_pass(call), OS_FILE, 0);
}
const struct rule os_process_rules[] = {
    RULE(exit_group, leave, 0), RULE(getpid, pid, 0), RULE(gettid, tid, 0), {0}};
const struct rule os_file_rules[] = {RULE(openat, open_file, 0), RULE(newfstatat, os_pass, 0), {0}};
const struct rule os_timer_rules[1], os_readiness_rules[1], os_socket_rules[1], os_mapping_rules[1],
    os_identity_rules[1];
void os_close_timer(unsigned channel) {}
bool os_ready(int fd, short events) { return true; }
bool os_blocking(int fd) { return true; }
long os_await(const struct call *call, int fd, short events) { return -EAGAIN; }
void os_publish(int fd) {}
bool os_recheck(void) { return false; }
long os_send(int fd, const struct msghdr *message, int flags) { return -ENOSYS; }
long os_receive(int fd, struct msghdr *message, int flags) { return -ENOSYS; }
void os_start_scratch(void) {}
void os_litter(void) {}
void os_empty_scratch(void) {}
void os_confine(void) {}
void os_enter_mirror(void) {}
void os_keep_mappings(void) {}
void os_undo_mappings(void) {}
bool os_shared_with_child(const void *address) { return false; }
void os_random(void *buffer, size_t size) {}
long os_kill_other(long pid, int signal) { return -ESRCH; }
bool os_settle(void) { return false; }
void os_end_children(void) {}

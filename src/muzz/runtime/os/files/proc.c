/* What /proc says of the target itself. The kernel would name muzz's variant of the program, the
 * overlay's paths, and real threads, where the target should see its own build and threads. */
#include "paths.h"

#include <sys/mman.h>

#define SELF "/proc/self"
/* More than `status`, the longest of the files that we edit. */
#define TEXT_BYTES 4096
enum { PARENT_FIELD = 4, SESSION_FIELD = 6, THREADS_FIELD = 20 };

static long number_in(const char *name, size_t length) {
  const char *end = name;
  long number = os_number(&end, 10);
  return end == name + length ? number : -1;
}

long os_descend_in_proc(struct place *place, const char *name, size_t length) {
  long id = number_in(name, length);
  bool at_top = os_same(place->path, "/proc");
  struct muzz_thread *thread = NULL;
  if (at_top && (os_skip(name, "thread-self") == name + length && !muzz_os_forked)) {
    thread = muzz_current;
  } else if (at_top && id > 0 && (id == OS_PID || id == muzz_syscall(SYS_getpid))) {
    thread = muzz_live[0];
  } else if ((at_top ? id > OS_PID : id > 0 && os_same(place->path, OS_TASKS)) && !muzz_os_forked) {
    thread = os_find_thread(id);
    if (!thread) return -ENOENT;
  }
  if (!thread) return os_descend(place, name, length);
  /* A thread's folder has the same files as the process's, so that one stands in for it. */
  place->path[place->length = sizeof "/proc" - 1] = 0;
  place->thread = thread;
  return os_descend(place, "self", 4);
}

long os_proc_link(const struct place *place, char *target, size_t room) {
  const char *name = os_skip(place->path, SELF "/"), *digits = name ? os_skip(name, "fd/") : NULL;
  if (os_same(place->path, SELF) && !place->thread && !muzz_os_forked)
    return (long)os_length(os_spell(target, "", OS_PID, ""));
  if (!name) return 0;
  if (os_same(name, "exe")) {
    size_t length = OS_MIN(os_length(muzz_shared->setup.program), room);
    muzz_copy(target, muzz_shared->setup.program, length);
    return (long)length;
  }
  enum kind kind = digits ? os_descriptor(number_in(digits, os_length(digits)))->kind : OS_CLOSED;
  if (!os_same(name, "cwd") && !os_same(name, "root") && kind != OS_FILE && kind != OS_FOLDER)
    return 0;
  /* Only the kernel can follow the link to a file that has no name. */
  struct stat status;
  if (os_kernel(SYS_newfstatat, AT_FDCWD, place->path, &status) || !status.st_nlink) return 0;
  long length = os_kernel(SYS_readlinkat, AT_FDCWD, place->path, target, room - 1);
  return length > 0 && *target == '/' ? os_hide_overlay(target, length) : 0;
}

static long open_text(const char *text, int flags) {
  long fd = muzz_syscall(SYS_memfd_create, "text", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
  muzz_syscall(SYS_pwrite64, fd, text, os_length(text), 0);
  return os_opened(fd, OS_FILE, OS_USERS);
}

static char *put(char *end, const char *text, size_t length) {
  muzz_copy(end, text, length);
  end[length] = 0;
  return end + length;
}

static char *put_number(char *end, unsigned number) {
  return end + os_length(os_spell(end, "", number, ""));
}

static char *put_name(char *end, struct muzz_thread *thread) {
  const char *name = os_state(thread)->name;
  if (!*name)
    for (const char *at = name = muzz_shared->setup.program; *at; at++)
      if (*at == '/') name = at + 1;
  return put(end, name, OS_MIN(os_length(name), OS_NAME_BYTES - 1));
}

static size_t span_before(const char *text, char stop) {
  size_t length = 0;
  while (text[length] && text[length] != stop) length++;
  return length;
}

static void edit_stat(char *end, const char *real, struct muzz_thread *thread) {
  end = put_name(put(put_number(end, OS_PID + thread->number), " (", 2), thread);
  end = put(end, thread->state == MUZZ_WAITING ? ") S" : ") R", 3);
  real += os_length(real);
  while (*real != ')') real--;
  real += sizeof ") R" - 1;
  for (int field = PARENT_FIELD; *real; field++) {
    size_t length = 1 + span_before(real + 1, ' ');
    if (field == THREADS_FIELD)
      end = put_number(put(end, " ", 1), muzz_live_count);
    else if (field <= SESSION_FIELD)
      end = put_number(put(end, " ", 1), OS_PID - (field == PARENT_FIELD));
    else
      end = put(end, real, length);
    real += length;
  }
}

static void edit_status(char *end, const char *real, struct muzz_thread *thread) {
  const struct {
    const char *label;
    unsigned value;
  } numbers[] = {{"Tgid:", OS_PID},
                 {"Pid:", OS_PID + thread->number},
                 {"TracerPid:", 0},
                 {"PPid:", OS_PID - 1},
                 {"Threads:", muzz_live_count}};
  const char *state = thread->state == MUZZ_WAITING ? "S (sleeping)" : "R (running)";
  for (size_t length; (length = span_before(real, '\n')) && real[length]; real += length + 1) {
    char *value = end + span_before(real, '\t') + 1;
    end = put(end, real, length);
    if (os_skip(real, "Name:")) end = put_name(value, thread);
    if (os_skip(real, "Cpus_allowed_list:")) end = value + os_length(os_spell_processors(value));
    if (os_skip(real, "State:")) end = put(value, state, os_length(state));
    for (size_t i = 0; i < MUZZ_COUNT(numbers); i++)
      if (os_skip(real, numbers[i].label)) end = put_number(value, numbers[i].value);
    end = put(end, "\n", 1);
  }
}

long os_open_in_proc(const struct place *place, int flags) {
  const char *name = os_skip(place->path, SELF "/");
  if (!name || muzz_os_forked) return -ENOSYS;
  if (!os_same(name, "comm") && !os_same(name, "stat") && !os_same(name, "status")) return -ENOSYS;
  struct muzz_thread *thread = place->thread ?: muzz_live[0];
  /* Our numbers and names can be longer than the real ones. */
  char real[TEXT_BYTES], text[TEXT_BYTES + 256];
  long fd = muzz_open(place->path, O_RDONLY);
  long size = muzz_syscall(SYS_read, fd, real, sizeof real - 1);
  muzz_syscall(SYS_close, fd);
  if (size <= 0) return -ENOSYS;
  real[size] = 0;
  if (os_same(name, "comm")) put(put_name(text, thread), "\n", 1);
  if (os_same(name, "stat")) edit_stat(text, real, thread);
  if (os_same(name, "status")) edit_status(text, real, thread);
  return open_text(text, flags);
}

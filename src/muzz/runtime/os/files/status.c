/* What the target learns from stat.
 *
 * Its clock is virtual, so a file's times have to be too: what the run changes bears the virtual
 * time of the change, and every other file is older than the run. A copy of one of the user's files
 * also keeps the inode number and the owner of the original. */
#include "paths.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* Real times from RECENT before the run's beginning on are squeezed into that minute, in their
 * order. It has room for 68 years of them. */
#define RECENT_SECONDS 64L
#define SQUEEZE_BITS 25
/* Reading a file stamps it later than its last change, but by no more than a run can last. */
#define LONGEST_RUN_SECONDS 86400
/* The files that one run compares with each other, of those that we could not date ourselves. */
#define UNDATED_FILES 64

struct timespec os_real_start;

/* In memory that child processes share. */
static struct {
  uint32_t count;
  struct origin {
    ino_t copy, inode;
    dev_t copy_device, device;
    uid_t owner;
    gid_t group;
  } of[OS_MAX_CREATED];
} *origins;

static struct {
  uint32_t count;
  struct {
    uint64_t stamp;
    int64_t time;
  } files[UNDATED_FILES];
} undated;

void os_start_status(void) {
  /* This is the clock by which the kernel stamps files. */
  muzz_syscall(SYS_clock_gettime, CLOCK_REALTIME_COARSE, &os_real_start);
  origins = (void *)muzz_syscall(SYS_mmap, 0, sizeof *origins, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

void os_forget_origins(void) { origins->count = 0; }

bool os_has_origins(void) { return os_ledger->littered && origins->count; }

static const struct origin *origin_of(const struct stat *copy) {
  uint32_t count = os_ledger->littered & OS_LITTER_OVERLAY ? origins->count : 0;
  for (const struct origin *each = origins->of + OS_MIN(count, OS_MAX_CREATED);
       each-- > origins->of;)
    if (each->copy == copy->st_ino && each->copy_device == copy->st_dev) return each;
  return NULL;
}

bool os_has_origin(const struct stat *copy) { return origin_of(copy); }

void os_note_origin(const struct stat *copy, const struct stat *original) {
  uint32_t index = __atomic_fetch_add(&origins->count, 1, __ATOMIC_RELAXED);
  if (index >= OS_MAX_CREATED) os_limit("it changed more than 10,000 files");
  origins->of[index] = (struct origin){copy->st_ino,     original->st_ino, copy->st_dev,
                                       original->st_dev, original->st_uid, original->st_gid};
}

static bool is_before(struct timespec a, struct timespec b) {
  return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static bool is_between(struct timespec time, struct timespec first, struct timespec last) {
  return !is_before(time, first) && !is_before(last, time);
}

static struct timespec before_the_run(struct timespec time) {
  int64_t first = os_wall_time(0).tv_sec - RECENT_SECONDS;
  if (time.tv_sec < first) return time;
  int64_t since = OS_MIN(time.tv_sec - first, INT_MAX) * OS_SECOND + time.tv_nsec;
  return os_timespec(first * OS_SECOND + (since >> SQUEEZE_BITS));
}

/* For a change that a child made, or that went through a mapping: when the target first saw it. */
static struct timespec first_seen(const struct stat *status) {
  uint64_t stamp = muzz_mix(muzz_mix(status->st_ino, status->st_mtime), status->st_mtim.tv_nsec);
  for (uint32_t i = 0; i < OS_MIN(undated.count, UNDATED_FILES); i++)
    if (undated.files[i].stamp == stamp) return os_wall_time(undated.files[i].time);
  uint32_t slot = undated.count++ % UNDATED_FILES;
  undated.files[slot].stamp = stamp;
  return os_wall_time(undated.files[slot].time = muzz_now);
}

static void show_times(struct stat *status) {
  if (is_before(status->st_ctim, os_real_start)) {
    status->st_atim = before_the_run(status->st_atim);
    status->st_mtim = before_the_run(status->st_mtim);
    status->st_ctim = before_the_run(status->st_ctim);
    return;
  }
  /* A time that the target has set itself stays as it is. */
  struct timespec latest = {status->st_ctime + LONGEST_RUN_SECONDS};
  if (is_between(status->st_mtim, os_real_start, status->st_ctim))
    status->st_mtim = first_seen(status);
  bool in_run = is_between(status->st_mtim, os_wall_time(0), os_wall_time(muzz_now));
  status->st_ctim = in_run ? status->st_mtim : os_wall_time(0);
  if (is_between(status->st_atim, os_real_start, latest)) status->st_atim = status->st_ctim;
}

void os_show_status(struct stat *status) {
  /* A child that has been forked reads the real clock. */
  if (!muzz_os_forked) show_times(status);
  const struct origin *origin = origin_of(status);
  if (!origin) return;
  status->st_ino = origin->inode;
  status->st_dev = origin->device;
  if (status->st_uid == muzz_syscall(SYS_geteuid)) status->st_uid = origin->owner;
  if (status->st_gid == muzz_syscall(SYS_getegid)) status->st_gid = origin->group;
}

/* A merged folder is the user's, but its entries change in the copy, as does its mode. */
static void merge(struct stat *status, struct place *folder) {
  struct stat copy;
  if (os_lstat(os_copy_path(folder), &copy)) return;
  if (os_has_origin(&copy)) status->st_mode = copy.st_mode;
  status->st_mtim = copy.st_mtim;
  status->st_ctim = copy.st_ctim;
  status->st_nlink = 1; /* as on file systems that do not count a folder's subfolders */
}

static void show(struct stat *status, struct place *place) {
  if (place && place->area == OS_IN_USERS && place->is.merged) merge(status, place);
  if (place && os_same(place->path, OS_TASKS) && !muzz_os_forked)
    status->st_nlink = 2 + muzz_live_count;
  os_show_status(status);
}

static struct timespec narrow(struct statx_timestamp time) {
  return (struct timespec){time.tv_sec, time.tv_nsec};
}

static struct statx_timestamp widen(struct timespec time) {
  return (struct statx_timestamp){time.tv_sec, time.tv_nsec};
}

static void show_extended(struct statx *wide, struct place *place) {
  struct stat status = {
      .st_dev = makedev(wide->stx_dev_major, wide->stx_dev_minor),
      .st_ino = wide->stx_ino,
      .st_mode = wide->stx_mode,
      .st_nlink = wide->stx_nlink,
      .st_uid = wide->stx_uid,
      .st_gid = wide->stx_gid,
      .st_atim = narrow(wide->stx_atime),
      .st_mtim = narrow(wide->stx_mtime),
      .st_ctim = narrow(wide->stx_ctime),
  };
  show(&status, place);
  wide->stx_dev_major = major(status.st_dev);
  wide->stx_dev_minor = minor(status.st_dev);
  wide->stx_ino = status.st_ino;
  wide->stx_mode = status.st_mode;
  wide->stx_nlink = status.st_nlink;
  wide->stx_uid = status.st_uid;
  wide->stx_gid = status.st_gid;
  wide->stx_atime = widen(status.st_atim);
  wide->stx_mtime = widen(status.st_mtim);
  wide->stx_ctime = widen(status.st_ctim);
  wide->stx_mask &= ~STATX_BTIME;
}

long os_look(struct call *call, struct place *place) {
  long result = os_pass(call);
  if (result) return result;
  if (call->number == SYS_fstat) show((struct stat *)call->a[1], place);
  if (call->number == SYS_newfstatat) show((struct stat *)call->a[2], place);
  if (call->number == SYS_statx) show_extended((struct statx *)call->a[4], place);
  return 0;
}

void os_date(int fd, const char *path) {
  /* Memory files date themselves. */
  if (muzz_os_files_in_memory() || muzz_os_forked) return;
  struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, os_wall_time(muzz_now)};
  muzz_syscall(SYS_utimensat, fd, path, times, path ? AT_SYMLINK_NOFOLLOW : 0);
}

void os_date_entry(struct place *place, bool is_new) {
  char *path = place->area == OS_IN_USERS ? os_copy_path(place) : place->path;
  if (is_new) os_date(AT_FDCWD, path);
  char *slash = place->path + place->length;
  while (slash > path && *slash != '/') slash--;
  *slash = 0;
  os_date(AT_FDCWD, path);
  *slash = '/';
}

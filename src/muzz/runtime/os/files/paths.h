/* The target's view of the file system.
 *
 * Inside the scratch folder it sees and changes the real files. Everything else is the user's, and
 * lies under an overlay: a file is copied to SCRATCH/.o/PATH before it is changed, and a file at
 * SCRATCH/.w/PATH says that the user's PATH, and all below it, has been removed. All of this is on
 * disk, so that the target's children share it, or else in memory: see memory_files.h.
 * An isolated run with real files has the kernel's overlay instead: see confinement.h. */
#pragma once
#include "os/layer.h"
#include "os/text.h"

#define OS_TASKS "/proc/self/task"

enum area {
  OS_IN_USERS,
  OS_IN_PRIVATE, /* the scratch folder, and the user's files too where the kernel overlays them */
  OS_IN_SYSTEM,  /* /dev, /proc and /sys */
};

/* What a run may have left in the scratch folder. A path lookup skips the checks for the rest. */
enum litter {
  OS_LITTER = 1,
  OS_LITTER_OVERLAY = 2,
  OS_LITTER_LINKS = 4,
  OS_LITTER_REMOVALS = 8,
};

/* What the overlay and the user's file system hold under one path. */
struct facts {
  mode_t mode; /* of the file that the target sees, or 0; unknown in the private area */
  int error;   /* why there is none */
  bool copied; /* the overlay has it */
  bool hidden; /* the user's file of this name, if any, has been removed */
  bool merged; /* a folder of the user's, of which the overlay has a part */
  bool housed; /* the overlay has the folder that it is in */
};

/* A path that has been followed through the overlay. */
struct place {
  char *path; /* absolute, and without links: the end of `buffer` */
  size_t length;
  enum area area;
  struct facts is;
  bool has_slash;             /* the path as given ended in a slash, so it has to be a folder */
  uint8_t dots;               /* its last name was "." or ".." */
  struct muzz_thread *thread; /* whose folder in /proc it went through, or null */
  char buffer[PATH_MAX];
};

/* A folder's entry, as getdents64 gives it. */
struct entry {
  uint64_t inode;
  int64_t next;
  uint16_t size;
  uint8_t type;
  char name[];
};

#pragma GCC visibility push(hidden)

/* We delete whatever is in the scratch folder, so its path is on a page that the target's stray
 * writes cannot reach. It has no links, and no final slash. */
extern struct __attribute__((aligned(MUZZ_PAGE))) sealed {
  size_t length;
  char path[PATH_MAX / 2 + 1];
} os_sealed;
#define os_scratch (os_sealed.path)
#define os_scratch_length (os_sealed.length)

/* paths.c */
long os_resolve(struct place *place, int folder, const char *path, bool follow);
/* Steps down to `name`, which is not followed if it is a link; and back up. */
long os_descend(struct place *place, const char *name, size_t length);
void os_ascend(struct place *place);
/* Where the file is to be found now; where its copy belongs; and where its removal is noted. The
 * last two share their memory. */
const char *os_real_path(struct place *place);
char *os_copy_path(struct place *place);
char *os_removal_path(struct place *place);
/* For when a folder has been made, moved or removed; and for when the working one has changed. */
void os_forget_folders(void);
void os_start_paths(void);
void os_forget_working_folder(void);
/* Makes `place` the working folder, or what a descriptor is open on. */
long os_locate(struct place *place, int folder);
/* Turns a path that the kernel has given into the one that the target knows. Returns its length. */
long os_hide_overlay(char *path, long length);
/* Returns 0 for a folder, and otherwise why it is none. */
long os_check_folder(struct place *place);

/* files.c and opening.c */
/* As os_resolve, and puts the input in place if the path may lead to it. */
long os_reach(struct place *place, int folder, const char *path, bool follow);
/* Likewise, for a call that uses the file and not its name. A final slash then follows a link. */
long os_reach_file(struct place *place, int folder, const char *path, bool follow);
/* Until something is changed, the kernel sees the user's files as the target should. */
bool os_is_plain(int folder, const char *path);
long os_open(struct call *call);

/* overlay.c. After os_prepare_*, os_real_path is safe to change. */
bool os_exists(struct place *place);
long os_prepare_creation(struct place *place);
long os_prepare_change(struct place *place, bool keep_content);
/* As os_prepare_change, for a call that needs the right to write to the file. */
long os_prepare_writing(struct place *place, bool keep_content);
long os_remove(struct place *place, bool folder);
long os_rename(struct place *from, struct place *to, unsigned flags);
/* Does the target see an entry of this name that is, or is a copy of, one of the user's? */
bool os_sees_users(struct place *folder, const char *name);

/* copies.c */
long os_copy_up(struct place *place, bool keep_content);
/* The user's folder is about to be moved or removed, and it may be the working folder. */
void os_move_working_folder(struct place *place);

/* status.c */
extern struct timespec os_real_start; /* a file with a later ctime is the run's own */
void os_start_status(void);
/* Makes a call that changes nothing. If it is one of the stat calls, corrects its answer. */
long os_look(struct call *call, struct place *place);
void os_show_status(struct stat *status);
void os_note_origin(const struct stat *copy, const struct stat *original);
bool os_has_origin(const struct stat *copy);
void os_forget_origins(void);
bool os_has_origins(void);
/* This name has just been made or removed, so its folder has changed. */
void os_date_entry(struct place *place, bool is_new);

/* proc.c */
long os_descend_in_proc(struct place *place, const char *name, size_t length);
/* Where a link in /proc leads. Returns the length, or 0 if that is left to the kernel. */
long os_proc_link(const struct place *place, char *target, size_t room);
/* Opens a file that describes one of the target's threads. Returns -ENOSYS for any other. */
long os_open_in_proc(const struct place *place, int flags);

/* scratch.c */
extern bool os_is_root; /* no permission stands in our way */
void os_litter(enum litter what);
/* Calls `visit` for each entry of a folder but "." and "..", until it returns false. Returns false
 * in that case. */
bool os_each_entry(int base, const char *path,
                   bool (*visit)(int folder, const struct entry *, void *), void *argument);
void os_remove_tree(const char *path);

#pragma GCC visibility pop

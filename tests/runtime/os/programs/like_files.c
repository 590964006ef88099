// Files and mappings. Every case passes on the real kernel too, in a folder that has `data`
// ("user's"), `link` (to data), `folder/inner` ("inner") and `empty/`.
#include "cases.h"

static int lists(const char *folder, const char *expected) {
  struct dirent **entries;
  char names[200] = "";
  int count = scandir(folder, &entries, NULL, alphasort);
  for (int i = 2; i < count; i++) strcat(strcat(names, entries[i]->d_name), " ");
  return count >= 2 && !strcmp(names, expected);
}

CASE(a_file_is_changed_under_all_its_names) {
  char path[4200];
  int fd = open("link", O_WRONLY | O_APPEND);
  assert(holds("data", "user's") && write(fd, "!", 1) == 1 && !fchmod(fd, 0600) && !fsync(fd));
  assert(holds("data", "user's!") && holds("folder/../link", "user's!"));
  assert(holds(strcat(getcwd(path, 4096), "/data"), "user's!"));
  assert(!truncate("data", 4) && holds("link", "user"));
  FAILS(open("data", O_WRONLY | O_CREAT | O_EXCL, 0600), EEXIST);
}

CASE(files_come_and_go) {
  assert(lists(".", "data empty folder link "));
  put("new", "made");
  assert(!unlink("data") && !rmdir("empty") && lists(".", "folder link new "));
  FAILS(open("link", O_RDONLY), ENOENT);
  FAILS(unlink("data"), ENOENT);
  FAILS(open("missing/file", O_WRONLY | O_CREAT, 0600), ENOENT);
  FAILS(open("new/file", O_WRONLY | O_CREAT, 0600), ENOTDIR);
  FAILS(rmdir("folder"), ENOTEMPTY);
  FAILS(unlink("folder"), EISDIR);
  FAILS(mkdir("folder/", 0700), EEXIST);
  assert(!rename("new", "data") && holds("link", "made") && lists(".", "data folder link "));
  assert(!remove("folder/inner") && !remove("folder") && !mkdir("folder/", 0700));
  assert(lists("folder", "") && access("folder/inner", F_OK));
}

CASE(a_listing_can_be_resumed) {
  char name[16], second[256];
  for (int i = 0; i < 300; i++) sprintf(name, "folder/%d", i * 7 % 300), put(name, "");
  DIR *folder = opendir("folder");
  for (int i = 0; i < 100; i++) assert(readdir(folder));
  long place = telldir(folder), left = 0;
  strcpy(second, readdir(folder)->d_name);
  while (readdir(folder)) left++;
  seekdir(folder, place);
  assert(left == 202 && !strcmp(readdir(folder)->d_name, second) && !unlink("folder/inner"));
  for (rewinddir(folder), left = 0; readdir(folder);) left++;
  assert(left == 302);
}

CASE(a_folder_is_moved_and_entered) {
  char before[4200], after[4096];
  assert(getcwd(before, 4096) && !rename("folder", "empty") && lists(".", "data empty link "));
  assert(!chdir("empty") && holds("inner", "inner") && holds("../data", "user's"));
  assert(!strcmp(getcwd(after, sizeof after), strcat(before, "/empty")));
  int parent = open("..", O_RDONLY | O_DIRECTORY);
  assert(!renameat(parent, "data", AT_FDCWD, "moved") && lists(".", "inner moved "));
  assert(!unlinkat(parent, "link", 0) && lists("..", "empty "));
}

CASE(new_links_lead_to_the_same_files) {
  assert(!symlink("folder", "shortcut") && !link("data", "twin"));
  put("shortcut/inner", "through");
  put("twin", "both");
  assert(holds("folder/inner", "through") && holds("data", "both"));
  assert(!symlink("loop", "loop"));
  FAILS(open("loop", O_RDONLY), ELOOP);
}

CASE(temporary_files_work) {
  char folder[4200], path[4300], there[4200];
  sprintf(folder, "%s/caseXXXXXX", getenv("TMPDIR") ?: "/tmp");
  sprintf(path, "%s/link", mkdtemp(folder));
  assert(!symlink(strcat(getcwd(there, 4096), "/data"), path));
  put(path, "changed");
  assert(holds("data", "changed") && !unlink(path) && !rmdir(folder));
  FILE *file = tmpfile();
  assert(fputs("text", file) >= 0 && !fseek(file, 0, SEEK_SET) && fgetc(file) == 't');
  int fd = open("data", O_RDONLY);
  assert(sendfile(fileno(file), fd, NULL, 99) == 7 && !fchmod(fd, 0400));
}

CASE(a_long_copy_stops_only_where_it_would_wait) {
  enum { SIZE = 100000, ROOM_IN_A_PIPE = 65536 };
  static char bytes[SIZE] = {[SIZE - 1] = 'z'};
  int from = fileno(tmpfile()), to = fileno(tmpfile()), ends[2];
  assert(write(from, bytes, SIZE) == SIZE && !pipe(ends));
  assert(copy_file_range(from, &(off_t){0}, to, NULL, 2 * SIZE, 0) == SIZE);
  assert(sendfile(to, from, &(off_t){1}, SIZE - 1) == SIZE - 1);
  assert(pread(to, bytes, 9, 2 * SIZE - 2) == 1 && bytes[0] == 'z');
  assert(splice(from, &(off_t){0}, ends[1], NULL, SIZE, 0) == ROOM_IN_A_PIPE);
  assert(splice(ends[0], NULL, to, NULL, SIZE, 0) == ROOM_IN_A_PIPE);
}

CASE(mappings_start_fresh) {
  char *fixed = (char *)0x7e8000100000;
  fixed = mmap(fixed, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(fixed == (char *)0x7e8000100000 && !fixed[0]++ && !munmap(fixed + 4096, 4096));
  char *shared = mmap(NULL, 6, PROT_READ | PROT_WRITE, MAP_SHARED, open("data", O_RDWR), 0);
  assert(shared[0] == 'u');
  shared[0] = 'U';
  assert(!msync(shared, 6, MS_SYNC) && holds("data", "User's"));
}

CASE(an_old_page_is_protected) {
  static _Alignas(4096) volatile char page[4096];
  assert(!page[0]++ && !mprotect((void *)page, sizeof page, PROT_READ));
}

CASE(the_surroundings_start_fresh) {
  struct rlimit limit;
  assert(umask(0777) != 0777 && !getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur > 50);
  assert(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 50}));
  assert(!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur == 50);
  assert(open("data", O_RDONLY) == 3 && !chdir("folder") && !close(0));
  assert(open("inner", O_RDONLY) == 0 && getchar() == 'i' && !fclose(stdout));
}

THREAD(lock_and_count) {
  int fd = open("lock", O_RDWR | O_CREAT, 0600), count = 0;
  assert(!flock(fd, LOCK_EX) && pread(fd, &count, sizeof count, 0) >= 0);
  count++;
  assert(pwrite(fd, &count, sizeof count, 0) == sizeof count && !close(fd));
  return (void *)(long)count;
}

CASE(threads_take_turns_at_a_file_lock) {
  pthread_t first = start(lock_and_count, NULL), second = start(lock_and_count, NULL);
  assert((long)join(first) + (long)join(second) == 3);
}

CASE(a_library_is_loaded) {
  void *library = dlopen("libresolv.so.2", RTLD_NOW);
  assert(library && dlsym(library, "ns_get16") && !dlclose(library));
}

static long age_in_ms(const char *path) {
  struct stat status;
  assert(!stat(path, &status));
  return (now(CLOCK_REALTIME) - status.st_mtim.tv_sec * 1000 * MS - status.st_mtim.tv_nsec) / MS;
}

CASE(files_age_with_the_clock) {
  put("first", "x");
  usleep(50000);
  put("second", "x");
  assert(age_in_ms("first") >= 40 && age_in_ms("data") >= 40 && age_in_ms(".") >= 0);
  assert(age_in_ms("second") >= 0 && age_in_ms("second") < 60000 && age_in_ms(".") < 60000);
  struct stat first, second;
  assert(!stat("first", &first) && !stat("second", &second));
  assert(first.st_mtime < second.st_mtime || first.st_mtim.tv_nsec < second.st_mtim.tv_nsec);
}

THREAD(name_itself_and_wait) {
  char path[64];
  pthread_setname_np(pthread_self(), "helper");
  sprintf(path, "/proc/self/task/%d/comm", gettid());
  assert(holds(path, "helper\n") && holds("/proc/thread-self/comm", "helper\n"));
  sem_wait(argument);
  return NULL;
}

CASE(proc_tells_of_the_programs_own_threads) {
  char text[4096] = "", path[64];
  struct dirent **entries;
  sem_t looked;
  sem_init(&looked, 0, 0);
  pthread_t helper = start(name_itself_and_wait, &looked);
  assert(scandir("/proc/self/task", &entries, NULL, alphasort) == 4);
  sprintf(path, "/proc/%d/task/%s/status", getpid(), entries[3]->d_name);
  assert(read(open(path, O_RDONLY), text, sizeof text - 1) > 0 && strstr(text, "Threads:\t2\n"));
  assert(read(open("/proc/self/stat", O_RDONLY), text, sizeof text - 1) > 0);
  assert(atoi(text) == getpid());
  sem_post(&looked), join(helper);
}

CASE(proc_leads_to_the_programs_own_files) {
  char own[4096], path[4200], *real = realpath(program_invocation_name, NULL);
  assert(readlink("/proc/self/exe", memset(own, 0, sizeof own), sizeof own) > 0);
  assert(!strcmp(own, real) && !strcmp(realpath("/proc/self/exe", own), real));
  put("/proc/self/cwd/new", "made");
  sprintf(path, "/proc/self/fd/%d", open("new", O_RDONLY));
  assert(holds(realpath(path, own), "made") && !strcmp(own, realpath("new", path)));
  assert(!lchmod("data", 0600));
}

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

// The input names a case. A comment after its name gives the error and the size and offset that a
// finding must give. The cases without one are correct.
#include <alloca.h>
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <map>
#include <stdexcept>
#include <string>
#include <thread>

static std::map<std::string, void (*)()> cases;
#define CASE(name)                                                                                 \
  static void name##_case();                                                                       \
  static bool name##_known = (cases[#name] = name##_case);                                         \
  static void name##_case()
#define APART __attribute__((noinline))

// The compiler must not see through these.
template <typename T> static T hidden(T value) { return *(volatile T *)&value; }
APART static void set(void *base, long offset) { ((volatile char *)base)[offset] = 1; }
APART static char get(const void *base, long offset) { return ((volatile char *)base)[offset]; }
APART static char *block(size_t size) { return (char *)memset(hidden(malloc(size)), 'x', size); }
APART static char *released(size_t size) {
  char *start = block(size);
  start[size - 1] = 0;
  free(hidden(start));
  return start;
}

char table[13];
static char *early = block(11), *next_early = block(7);

CASE(heap_after) { set(block(10), 10); }                   // heap-buffer-overflow 10 10
CASE(heap_before) { get(block(10), -1); }                  // heap-buffer-overflow 10 -1
CASE(heap_far) { get(block(1000), 1200); }                 // heap-buffer-overflow 1000 1200
CASE(heap_large) { get(hidden(malloc(1 << 27)), 1 << 27); } // heap-buffer-overflow 134217728 134217728
CASE(heap_empty) { get(hidden(malloc(0)), 0); }            // heap-buffer-overflow 0 0
CASE(heap_aligned) { set(aligned_alloc(256, 100), 100); }  // heap-buffer-overflow 100 100
CASE(heap_early) { get(early, 11); }                       // heap-buffer-overflow 11 11
CASE(heap_next_early) { get(next_early, 7); } // heap-buffer-overflow 7 7
CASE(heap_wide) { hidden(*(volatile int *)(block(10) + 8)); } // heap-buffer-overflow 10 10
CASE(after_free) { get(released(24), 8); }                 // heap-use-after-free 24 8
CASE(after_large_free) { get(released(1 << 20), 900000); } // heap-use-after-free 1048576 900000
CASE(after_realloc) {                                      // heap-use-after-free 5000 0
  char *old = block(5000);
  hidden(realloc(hidden(old), 5001));
  get(old, 0);
}
CASE(freed_lock) { pthread_mutex_lock((pthread_mutex_t *)released(40)); } // heap-use-after-free 40 0
CASE(double_free) { free(released(24)); }                  // double-free 24 0
CASE(inner_free) { free(hidden(block(64) + 16)); }         // bad-free 64 16
CASE(global_free) { free(hidden(table)); }                 // bad-free
CASE(array_as_one) { delete hidden(new char[12]); } // alloc-dealloc-mismatch 12 0
CASE(new_as_malloc) { free(hidden(new int)); }      // alloc-dealloc-mismatch 4 0
CASE(wrong_size) { operator delete(hidden(new long), 4); } // new-delete-type-mismatch 8 0
CASE(global_after) { set(table, 13); }                     // global-buffer-overflow 13 13

CASE(stack_after) { // stack-buffer-overflow 20 20
  char first[20], second[50];
  set(second, 49), set(first, 20);
}
CASE(stack_before) { // stack-buffer-overflow 20 -1
  char local[20];
  get(local, -1);
}
CASE(stack_huge) { // stack-buffer-overflow 100000 100000
  char local[100000];
  set(local, 100000);
}
CASE(stack_of_another_thread) { // stack-buffer-overflow 21 21
  char *local = (char *)alloca(hidden(21));
  std::thread([=] { set(local, 21); }).join();
}
CASE(after_scope) { // stack-use-after-scope 12 3
  char *kept;
  {
    char local[12];
    kept = hidden(local + 0);
  }
  get(kept, 3);
}
APART static char *dangling() {
  char local[12];
  return hidden(local + 0);
}
CASE(after_return) { get(dangling(), 5); } // stack-use-after-return 12 5
CASE(after_thread_return) {                // stack-use-after-return 12 0
  char *kept;
  std::thread([&] { kept = dangling(); }).join();
  get(kept, 0);
}
CASE(after_thread_exit) { // use-after-thread-exit
  static thread_local char own[8];
  char *kept;
  std::thread([&] { kept = own; }).join();
  get(kept, 0);
}

CASE(memcpy_to) { memcpy(block(9), block(99), hidden(10)); }          // heap-buffer-overflow 9 9
CASE(memcpy_overlap) { memcpy(table + 1, table, hidden(5)); }         // memcpy-param-overlap
CASE(memset_long) { memset(block(900), 0, hidden(901)); }             // heap-buffer-overflow 900 900
CASE(memcmp_from) { hidden(memcmp(block(9), table, hidden(10))); }    // heap-buffer-overflow 9 9
CASE(strlen_unended) { hidden(strlen(block(9))); }                    // heap-buffer-overflow 9 9
CASE(strcpy_to) { strcpy(hidden(table + 0), hidden("thirteen long")); } // global-buffer-overflow 13 13
CASE(strcmp_freed) { hidden(strcmp(released(9), "xx")); }             // heap-use-after-free 9 0
CASE(atoi_unended) { hidden(atoi((char *)memset(block(3), '1', 3))); } // heap-buffer-overflow 3 3
CASE(printf_freed) { printf("%*d %Lf %.2s", 2, 1, 1.0L, released(9)); } // heap-use-after-free 9 0
CASE(sprintf_to) { // stack-buffer-overflow 4 4
  char local[4];
  sprintf(local, "%ld and then much more text than the frame has room for", hidden(-1L));
}
CASE(sscanf_to) { sscanf("1 word", "%*d %s", block(4)); }             // heap-buffer-overflow 4 4
CASE(fwrite_from) { fwrite(block(9), 5, 2, stdout); }                 // heap-buffer-overflow 9 9
CASE(read_to) { hidden(read(open("/dev/zero", O_RDONLY), block(9), 10)); } // heap-buffer-overflow 9 9
CASE(write_freed) { hidden(write(1, released(9), 2)); }               // heap-use-after-free 9 0
CASE(in_prebuilt_library) { // heap-buffer-overflow 40 40
  std::string text;
  (text.*hidden<std::string &(std::string::*)(const char *, size_t)>(&std::string::append))(block(40), 41);
}
CASE(annotated) { // use-after-poison 64 20
  char *pool = block(64);
  ASAN_POISON_MEMORY_REGION(pool, 64);
  ASAN_UNPOISON_MEMORY_REGION(pool + 8, 12);
  set(pool, 19), set(pool, 20);
}

// ---- Correct programs ----

CASE(exact_fits) {
  for (size_t size = 1; size < 3000; size += 1 + size / 8) {
    char *start = (char *)memset(hidden(aligned_alloc(16 << size % 5, size)), 1, size);
    assert((uintptr_t)start % (16 << size % 5) == 0);
    free(start);
    char *zeros = hidden((char *)calloc(size, 1));
    assert(!zeros[0] && !zeros[size - 1]);
    free(zeros);
  }
}
CASE(matching_families) {
  delete[] hidden(new std::string[3]{std::string(99, 'x')});
  delete hidden(new (std::nothrow) long);
  free(hidden(strdup("text")));
  try {
    hidden(new char[hidden(1L << 46)]);
  } catch (const std::bad_alloc &) {
  }
}
CASE(growing_buffer) {
  char *buffer = nullptr;
  for (int size = 1; size < 5000; size++) set(buffer = (char *)realloc(buffer, size), size - 1);
  for (int at = 0; at < 4999; at++) assert(buffer[at] == 1);
}
CASE(stopping_early) {
  char *unended = block(4);
  assert(memchr(unended, 'x', hidden(99)) && strncmp(unended, "xxy", hidden(99)));
  assert(strnlen(unended, hidden(4)) == 4 && strchr(unended, 'x'));
  snprintf(block(5), hidden(5), "%.4s%.*s%%%s", unended, 4, unended, hidden((char *)0));
}

static jmp_buf escape;
APART static void descend(int depth, void (*leave)()) {
  char first[9], second[33];
  set(first, 0), set(second, 0);
  depth ? descend(depth - 1, leave) : leave();
  get(first, 0);
}
APART static void variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  while (count--) hidden(va_arg(list, long));
  va_end(list);
}
// Inline assembly keeps a frame on the real stack, over whatever was left there.
APART static void use_the_stack() {
  char local[3000];
  __asm__ volatile("nop");
  for (long at = 0; at < 3000; at++) set(local, at);
  memset(hidden(local + 0), 0, hidden(3000));
  variadic(9, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L);
}
CASE(long_jump) {
  if (!setjmp(escape)) descend(20, [] { longjmp(escape, 1); });
  variadic(9, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L);
  use_the_stack();
}
CASE(exception) {
  try {
    descend(20, [] { hidden(std::stoi("no number")); });
  } catch (const std::invalid_argument &) {
  }
  use_the_stack();
}
CASE(threads_that_exit) {
  for (int i = 0; i < 3; i++) {
    std::thread([] { descend(20, [] { pthread_exit(nullptr); }); }).join();
    std::thread(use_the_stack).join();
  }
}
CASE(abandoned_fiber) {
  static ucontext_t fiber, back;
  char *stack = (char *)mmap(0, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  void (*bodies[])() = {[] { descend(20, [] { swapcontext(&fiber, &back); }); }, use_the_stack};
  for (auto body : bodies) {
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, 1 << 17};
    fiber.uc_link = &back;
    makecontext(&fiber, body, 0);
    swapcontext(&back, &fiber);
  }
  memset(stack, 0, 1 << 17);
}
CASE(annotated_mapping) {
  char *pool = (char *)mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  memset(pool, 0, 1 << 20);
  ASAN_POISON_MEMORY_REGION(pool, 1 << 20);
}
CASE(annotated_stack) {
  char pool[70000];
  memset(hidden(pool + 0), 0, hidden(sizeof pool));
  ASAN_POISON_MEMORY_REGION(pool, sizeof pool);
  _exit(0);
}
CASE(measured_stack) {
  char local;
  assert(labs((char *)__builtin_frame_address(0) - hidden(&local)) < 4096);
}
__attribute__((no_sanitize("address"))) static long word_at(const char *text) {
  return *(const volatile long *)text;
}
CASE(deliberate_overread) { word_at(block(3)); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto found = cases.find(std::string((const char *)data, size));
  if (found != cases.end()) found->second();
  return 0;
}

// Correct uses of what lies around threads: storage, stacks and an allocator. The first argument
// picks one.
#include <cassert>
#include <cstdint>
#include <cstdlib>
#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <mutex>
#include <string_view>
#include <sys/resource.h>
#include <thread>
#include <ucontext.h>

static thread_local char large[2 << 20];

template <class Work> static void twice(Work work) {
  std::thread(work).join();
  std::thread(work).join();
}

static void use_large_storage() {
  twice([] { assert(large[0]++ == 0 && large[sizeof large - 1]++ == 0); });
}

// The second thread gets the first one's stack, and has the last use of the library.
static void use_a_plugin(const char *path) {
  void *plugin = dlopen(path, RTLD_NOW);
  auto use = reinterpret_cast<int (*)(int *)>(dlsym(plugin, "use"));
  int goodbyes = 0;
  twice([&] {
    assert(use(&goodbyes) == 30 && use(&goodbyes) == 32);
    if (goodbyes) dlclose(plugin);
  });
  assert(goodbyes == 2);
}

[[gnu::noinline]] static int descend(int levels) {
  char frame[1 << 16];
  __asm__ volatile("" : : "r"(frame) : "memory"); // Keeps the whole frame.
  return levels ? descend(levels - 1) + 1 : 0;
}

static void raise_the_stack_limit() {
  rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = 32 << 20;
  assert(!setrlimit(RLIMIT_STACK, &limit) && descend(200) == 200);
  twice([] {});
}

static void move_a_coroutine_between_threads() {
  static ucontext_t coroutine, *driver;
  static std::mutex turn;
  static int steps;
  static char stack[1 << 15];
  getcontext(&coroutine);
  coroutine.uc_stack = {stack, 0, sizeof stack};
  makecontext(&coroutine, [] { for (;; swapcontext(&coroutine, driver)) steps++; }, 0);
  auto drive = [] {
    ucontext_t here;
    std::lock_guard guard(turn);
    swapcontext(driver = &here, &coroutine);
  };
  std::thread one(drive), other(drive);
  one.join(), other.join();
  assert(steps == 2);
}

static void mix_in_jemalloc() {
  twice([] {
    char *block = static_cast<char *>(mallocx(24, MALLOCX_ALIGN(256) | MALLOCX_ZERO));
    assert(reinterpret_cast<uintptr_t>(block) % 256 == 0 && !block[nallocx(24, 0) - 1]);
    free(rallocx(block, 5000, 0));
    sdallocx(malloc(8), 8, 0);
    int *numbers = new int[10];
    assert(sallocx(numbers, 0) >= sizeof(int[10]));
    delete[] numbers;
  });
}

int main(int, char **argv) {
  std::string_view name = argv[1];
  if (name == "large_storage") use_large_storage();
  if (name == "plugin") use_a_plugin(argv[2]);
  if (name == "raised_limit") raise_the_stack_limit();
  if (name == "moving_coroutine") move_a_coroutine_between_threads();
  if (name == "jemalloc") mix_in_jemalloc();
}

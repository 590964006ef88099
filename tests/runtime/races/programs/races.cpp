// Each case is two threads. Its comment says whether they race, and on what. The input picks one.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <linux/futex.h>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <sstream>
#include <string>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "library.h"

using std::memory_order_acq_rel, std::memory_order_acquire, std::memory_order_relaxed,
    std::memory_order_release;

static std::vector<void (*)()> cases;
#define CASE(name)                                                                                 \
  static void name();                                                                              \
  static bool has_##name = (cases.push_back(name), true);                                          \
  __attribute__((noinline)) static void name()

template <class One, class Other> static void together(One one, Other other) {
  std::jthread first(one), second(other);
}

// Keeps the optimiser from dropping an access, and orders nothing.
#define use(value) ({ asm volatile("" : : "r"(value)); })

// ---- Atomics and fences ----

// weak: the atomic early is too weak to order the two: its store
CASE(fence_before_the_data) {
  static std::atomic<bool> early;
  static int data;
  together([] { atomic_thread_fence(memory_order_release), data = 1, early.store(true, memory_order_relaxed); },
           [] { if (early.load(memory_order_acquire)) use(data); });
}

// none
CASE(fences_around_relaxed_atomics) {
  static std::atomic<bool> ready;
  static int data;
  together([] { data = 1, atomic_thread_fence(memory_order_release), ready.store(true, memory_order_relaxed); },
           [] { if (ready.load(memory_order_relaxed)) atomic_thread_fence(memory_order_acquire), use(data); });
}

// weak: the atomic sent is too weak to order the two: its load
CASE(fence_only_before_the_store) {
  static std::atomic<bool> sent;
  static int data;
  together([] { data = 1, atomic_thread_fence(memory_order_release), sent.store(true, memory_order_relaxed); },
           [] { if (sent.load(memory_order_relaxed)) use(data); });
}

// weak: the atomic winner is too weak to order the two: its load
CASE(failed_exchange) {
  static std::atomic<int *> winner;
  auto compete = [] {
    int *mine = new int(1), *seen = nullptr;
    if (!winner.compare_exchange_strong(seen, mine, memory_order_acq_rel, memory_order_relaxed)) use(*seen);
  };
  together(compete, compete);
}

// weak: the atomic event is too weak to order the two: its store
CASE(futex_wake_after_a_relaxed_store) {
  static std::atomic<int> event;
  static int data;
  together([] { data = 1, event.store(1, memory_order_relaxed), syscall(SYS_futex, &event, FUTEX_WAKE_PRIVATE, 1); },
           [] {
             while (!event.load(memory_order_acquire)) syscall(SYS_futex, &event, FUTEX_WAIT_PRIVATE, 0, nullptr);
             use(data);
           });
}

// weak: frees
CASE(relaxed_reference_count) {
  struct Shared {
    std::atomic<int> owners{2};
    int used[2];
  };
  auto *shared = new Shared;
  auto drop = [shared](int index) {
    shared->used[index] = 1;
    if (shared->owners.fetch_sub(1, memory_order_relaxed) == 1) delete shared;
  };
  together([=] { drop(0); }, [=] { drop(1); });
}

// none
CASE(shared_pointers) {
  auto shared = std::make_shared<std::string>(40, 'x');
  auto work = [shared]() mutable { use((*shared)[3]), shared.reset(); };
  shared.reset();
  together(work, std::move(work));
}

// ---- Memory ----

// race: wide
CASE(last_byte_of_a_long_range) {
  static char wide[20000];
  together([] { memset(wide, 1, sizeof wide); }, [] { use(wide[sizeof wide - 1]); });
}

// none
CASE(neighbouring_bytes) {
  static char bytes[2];
  together([] { bytes[0]++; }, [] { bytes[1]++; });
  use(bytes);
}

// race: writes
CASE(end_of_a_string) {
  static char text[32] = "some text of some length";
  together([] { text[20] = 'x'; }, [] { use(strlen(text)); });
}

// race: writes
CASE(one_stream_for_two_threads) {
  static std::ostringstream log;
  log << std::string(100, ' ');
  log.seekp(0);
  auto work = [] { log.seekp(0) << "a line of the log"; };
  together(work, work);
}

// race: status
CASE(adjacent_stores) {
  struct State {
    long status, line, column;
  } *state = new State;
  auto fail = [state](long code) __attribute__((noinline)) {
    state->status = code;
    state->line = code * code;
    state->column = code / 3;
  };
  together([=] { fail(1); }, [=] { fail(2); });
}

// race: slow
CASE(ordered_only_by_a_long_sleep) {
  static int slow;
  together([] { slow = 1; }, [] { sleep(3600), use(slow); });
}

// race: crowded
CASE(first_and_last_of_a_crowd) {
  static int crowded;
  std::jthread first([] { crowded = 1; });
  for (int i = 0; i < 200; i++) std::jthread([] {});
  std::jthread last([] { use(crowded); });
}

// none
CASE(memory_that_is_used_again) {
  auto work = [] {
    auto *page = (volatile char *)mmap(nullptr, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    auto *block = (volatile char *)malloc(100);
    *page = *block = 1;
    munmap((void *)page, 4096), free((void *)block);
  };
  together(work, work);
}

// none
CASE(destructor_that_joins) {
  struct Worker {
    virtual void step() { use(this); }
    virtual ~Worker() { thread.join(); }
    std::thread thread;
  };
  auto *worker = new Worker;
  worker->thread = std::thread([worker] { worker->step(); });
  delete worker;
}

__attribute__((no_sanitize("thread"))) static void count_roughly(int *count) { ++*count; }

// none
CASE(intended) {
  static int count;
  together([] { count_roughly(&count); }, [] { count_roughly(&count); });
}

#define WRITE_ONCE(variable, value) ({ *(volatile int *)&variable = value; asm volatile("" ::: "memory"); })
#define READ_ONCE(variable) ({ asm volatile("" ::: "memory"); *(volatile int *)&variable; })

// none
CASE(home_made_atomics) {
  static int ready, data;
  together([] { data = 1, WRITE_ONCE(ready, 1); }, [] { if (READ_ONCE(ready)) use(data); });
}

// race: bare
CASE(volatile_flag) {
  static volatile int bare;
  together([] { bare = 1; }, [] { use(bare); });
}

// ---- Order that is made inside prebuilt libraries ----

// none
CASE(counter_under_library_lock) {
  static int guarded;
  auto work = [] { library_lock(), guarded++, library_unlock(); };
  together(work, work);
}

// race: careless
CASE(access_after_library_unlock) {
  static int careless;
  together([] { library_lock(), careless++, library_unlock(), careless++; },
           [] { library_lock(), careless++, library_unlock(); });
}

// none
CASE(relaxed_hint_beside_library_lock) {
  static std::atomic<bool> hint;
  static int guarded;
  together([] { library_lock(), guarded = 1, hint.store(true, memory_order_relaxed), library_unlock(); },
           [] { if (hint.load(memory_order_relaxed)) library_lock(), use(guarded), library_unlock(); });
}

// none
CASE(relaxed_hint_in_library_callbacks) {
  static std::atomic<bool> hint;
  static int guarded;
  together([] { library_call_locked([] { guarded = 1, hint.store(true, memory_order_relaxed); }); },
           [] { library_call_locked([] { if (hint.load(memory_order_relaxed)) use(guarded); }); });
}

// race: copied
CASE(library_copies_for_its_caller) {
  static char copied[16];
  together([] { use(copied[9]); }, [] { library_fill(copied, sizeof copied); });
}

// none
CASE(lock_of_a_stream) {
  static int lines;
  auto work = [] { flockfile(stdout), lines++, funlockfile(stdout); };
  together(work, work);
}

// none
CASE(exception_through_a_future) {
  std::promise<void> promise;
  auto future = promise.get_future();
  std::jthread thread([promise = std::move(promise)]() mutable {
    promise.set_exception(std::make_exception_ptr(std::string(40, 'x')));
  });
  try {
    future.get();
  } catch (std::string &text) {
    use(text[0]);
  }
}

int main() {
  unsigned char index = 0;
  if (read(0, &index, 1) == 1 && index < cases.size()) cases[index]();
}

// Threads that pass relaxed atomics by other means than C11's orders. The input picks a case. One
// that is marked `fails` has nothing to order its threads, and the others are correct.
#include <atomic>
#include <cassert>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <latch>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <memory>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" void prebuilt_store(int *flag);
extern "C" int prebuilt_load(int *flag);

static void (*cases[64])();
static int case_count;
#define CASE(name)                                                                                 \
  static void name();                                                                              \
  __attribute__((constructor)) static void add_##name() { cases[case_count++] = name; }            \
  static void name()

using Routine = void (*)();
using Cell = std::atomic<int>;
static Cell data, flag, other;
static int word;

static void set(Cell &cell, int value = 1) { cell.store(value, std::memory_order_relaxed); }
static int get(const Cell &cell) { return cell.load(std::memory_order_relaxed); }
static void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }
static void nothing() {}

static pthread_t start(Routine routine) {
  pthread_t thread;
  auto call = [](void *routine) -> void * { return reinterpret_cast<Routine>(routine)(), nullptr; };
  pthread_create(&thread, nullptr, call, reinterpret_cast<void *>(routine));
  return thread;
}

static void together(Routine one, Routine another) {
  pthread_t thread = start(one);
  another();
  pthread_join(thread, nullptr);
}

// Whoever has received must see what was stored before the sending.
static void pass_message(Routine send, bool (*receive)()) {
  static Routine sending = send;
  pthread_t sender = start([] { set(data), sending(); });
  if (receive()) assert(get(data));
  pthread_join(sender, nullptr);
}

// With a barrier between each thread's store and its load, one of them sees the other's store.
static void store_then_load(Routine one, Routine another) {
  static Routine barriers[] = {one, another};
  static int seen[2];
  together([] { set(data), barriers[0](), seen[0] = get(other); },
           [] { set(other), barriers[1](), seen[1] = get(data); });
  assert(seen[0] || seen[1]);
}

// fails
CASE(relaxed_flag) {
  pass_message([] { set(flag); }, [] { return get(flag) == 1; });
}

// fails
CASE(relaxed_flag_and_a_long_spin) {
  pass_message([] { set(flag); },
               [] {
                 for (int i = 0; i < 200; i++) get(other);
                 return get(flag) == 1;
               });
}

// fails
CASE(relaxed_flag_and_a_wake_up) {
  pass_message([] { set(flag), syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); },
               [] { return get(flag) == 1; });
}

// fails
CASE(one_fence_after_many_harmless_stale_reads) {
  static Cell counters[2];
  static auto count = [](Cell &own, Cell &rival) {
    for (int i = 0; i < 300; i++) set(own, i), get(rival);
  };
  together([] { count(counters[0], counters[1]); }, [] { count(counters[1], counters[0]); });
  store_then_load(fence, nothing);
}

// fails
CASE(one_fence) { store_then_load(fence, nothing); }

// fails
CASE(seq_cst_update_as_a_fence) {
  store_then_load(fence, [] { flag++; });
}

// fails
CASE(one_fence_late_in_a_long_run) {
  static Cell counter;
  pthread_t idler = start(nothing);
  for (int i = 0; i < 126; i++) set(counter, i);
  store_then_load(fence, nothing);
  pthread_join(idler, nullptr);
}

CASE(mutex) {
  static std::mutex lock;
  pass_message([] { std::lock_guard{lock}, set(flag); },
               [] { return std::lock_guard{lock}, get(flag) == 1; });
}

CASE(semaphore) {
  static sem_t posted;
  sem_init(&posted, 0, 0);
  pass_message([] { sem_post(&posted); }, [] { return !sem_trywait(&posted); });
}

CASE(stream) {
  static FILE *stream = fmemopen(nullptr, 8, "w");
  pass_message([] { fputc('x', stream); }, [] { return ftell(stream) == 1; });
}

CASE(cancellation) {
  struct Check {
    ~Check() { assert(get(data)); }
  };
  pthread_t thread = start([] {
    for (Check at_the_end;; sched_yield()) pthread_testcancel();
  });
  set(data);
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
}

CASE(handler_during_an_exchange) {
  static auto page = (Cell *)mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, [](int) { mprotect(page, 1, PROT_READ | PROT_WRITE), get(flag); });
  together([] { set(data); },
           [] {
             int expected = 0;
             assert(page->compare_exchange_strong(expected, 1) && get(*page) == 1);
           });
}

CASE(barrier) {
  static pthread_barrier_t both;
  pthread_barrier_init(&both, nullptr, 2);
  store_then_load([] { pthread_barrier_wait(&both); }, [] { pthread_barrier_wait(&both); });
}

CASE(static_local) {
  static Routine use = [] {
    static bool is_ready = (set(data), true);
    assert(is_ready && get(data));
  };
  together(use, use);
}

CASE(future) {
  static std::promise<void> promise;
  static std::future<void> future = promise.get_future();
  pass_message([] { promise.set_value(); }, [] { return future.wait(), true; });
}

CASE(future_at_thread_exit) {
  static std::promise<int> promise;
  static std::future<int> future = promise.get_future();
  pass_message([] { promise.set_value_at_thread_exit(1); }, [] { return future.get() == 1; });
}

CASE(atomic_wait) {
  pass_message([] { flag.store(1, std::memory_order_release), flag.notify_one(); },
               [] { return flag.wait(0, std::memory_order_acquire), true; });
}

CASE(atomic_wait_that_has_gone_to_sleep) {
  pass_message([] { usleep(100), flag.store(1, std::memory_order_release), flag.notify_one(); },
               [] { return flag.wait(0, std::memory_order_acquire), true; });
}

CASE(latch) {
  static std::latch done(1);
  pass_message([] { usleep(100), done.count_down(); }, [] { return done.wait(), true; });
}

CASE(last_owner) {
  struct Shared {
    ~Shared() { assert(get(data) && get(other)); }
  };
  static std::shared_ptr<Shared> one = std::make_shared<Shared>(), another = one;
  together([] { set(data), one.reset(); }, [] { set(other), another.reset(); });
}

CASE(pipe_between) {
  static int ends[2];
  pipe(ends);
  pass_message([] { write(ends[1], "", 1); }, [] { return read(ends[0], &word, 1) == 1; });
}

CASE(closed_descriptor) {
  static int descriptor = dup(0);
  pass_message([] { close(descriptor); }, [] { return dup(descriptor) < 0; });
}

CASE(futex_sees_a_change) {
  together([] { set(flag); },
           [] {
             const timespec at_once = {};
             syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, &at_once);
             if (errno == EAGAIN) assert(get(flag));
           });
}

CASE(signal_as_a_fence) {
  static pthread_t main_thread = pthread_self();
  signal(SIGUSR1, [](int) { set(flag); });
  store_then_load(
      [] {
        pthread_kill(main_thread, SIGUSR1);
        while (!get(flag)) continue;
        fence();
      },
      nothing);
}

CASE(membarrier_as_a_fence) {
  store_then_load([] { syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0); }, nothing);
}

CASE(mprotect_as_a_fence) {
  static void *page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  store_then_load([] { mprotect(page, 1, PROT_NONE); }, nothing);
}

CASE(sync_builtins) {
  static int own[2];
  store_then_load([] { __sync_fetch_and_add(&own[0], 1); },
                  [] { __sync_bool_compare_and_swap(&own[1], 0, 1); });
}

CASE(fences_in_assembly) {
  store_then_load([] { asm volatile("mfence" ::: "memory"); },
                  [] { asm volatile("lock; incl %0" : "+m"(word)::"memory"); });
}

CASE(flag_in_assembly) {
  pass_message([] { asm volatile("movl $1, %0" : "=m"(word)::"memory"); },
               [] { return __atomic_load_n(&word, __ATOMIC_ACQUIRE) == 1; });
}

CASE(volatile_flag) {
  static volatile int is_done;
  pass_message([] { __sync_synchronize(), is_done = 1; },
               [] { return is_done && (__sync_synchronize(), true); });
}

CASE(library_releases) {
  pass_message([] { prebuilt_store(&word); },
               [] { return __atomic_load_n(&word, __ATOMIC_ACQUIRE) == 1; });
}

CASE(library_acquires) {
  pass_message([] { __atomic_store_n(&word, 1, __ATOMIC_RELEASE); },
               [] { return prebuilt_load(&word) == 1; });
}

static union {
  long whole;
  int halves[2];
} pair;

CASE(half_is_released) {
  pass_message([] { __atomic_store_n(&pair.halves[1], 1, __ATOMIC_RELEASE); },
               [] { return __atomic_load_n(&pair.whole, __ATOMIC_ACQUIRE) != 0; });
}

CASE(whole_is_released) {
  pass_message([] { __atomic_store_n(&pair.whole, -1, __ATOMIC_RELEASE); },
               [] { return __atomic_load_n(&pair.halves[1], __ATOMIC_ACQUIRE) != 0; });
}

CASE(two_words) {
  static unsigned __int128 wide;
  pass_message([] { __sync_bool_compare_and_swap(&wide, 0, ~(unsigned __int128)0); },
               [] { return __atomic_load_n((long *)&wide + 1, __ATOMIC_ACQUIRE) != 0; });
}

CASE(reused_block) {
  static Routine use_own = [] {
    int *block = static_cast<int *>(malloc(sizeof *block));
    asm volatile("" : "+r"(block));
    *block = 2;
    get(flag);
    assert(__atomic_load_n(block, __ATOMIC_RELAXED) == 2);
    __atomic_store_n(block, 1, __ATOMIC_RELAXED);
    __atomic_store_n(block, 2, __ATOMIC_RELAXED);
    free(block);
    set(flag);
  };
  together(use_own, use_own);
}

CASE(plain_write_between) {
  together([] { __atomic_store_n(&word, 1, __ATOMIC_RELAXED), word = 2, flag = 1; },
           [] { assert(!flag || __atomic_load_n(&word, __ATOMIC_RELAXED) == 2); });
}

CASE(spins_end) {
  pass_message([] { set(flag); },
               [] {
                 while (!get(flag)) continue;
                 for (int tries = 0; tries < 10 && !get(data);) tries++;
                 return true;
               });
}

CASE(long_sleep) {
  pass_message([] { set(flag); }, [] { return get(flag) && !usleep(10000); });
}

// The history is cut many times, at places that the schedule decides.
CASE(many_rounds_of_a_lock) {
  static auto contend = [](Cell &own, Cell &rival) {
    for (int i = 0; i < 60; i++) {
      set(own), fence();
      if (!rival.load(std::memory_order_acquire)) {
        assert(!flag.fetch_add(1, std::memory_order_relaxed));
        flag.fetch_sub(1, std::memory_order_relaxed);
      }
      own.store(0, std::memory_order_release);
    }
  };
  together([] { contend(data, other); }, [] { contend(other, data); });
}

int main() { cases[getchar()](); }

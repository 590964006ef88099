#include "cases.h"

#include <atomic>
#include <barrier>
#include <chrono>
#include <condition_variable>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <stdexcept>
#include <thread>

using namespace std::chrono_literals;

static std::atomic<int> count;
static int value;

template <class Work> static void twice(Work work) {
  std::thread one(work), other(work);
  one.join();
  other.join();
}

static void add_one() {
  if (fixed)
    count++;
  else
    count = count + 1;
}

CASE(future_timeout, crash) {
  auto answer = std::async(std::launch::async, [] { return 42; });
  assert(answer.wait_for(fixed ? 1h : 1s) == std::future_status::ready);
  assert(answer.get() == 42);
}

CASE(promise_and_exception, race) {
  std::promise<void> promise;
  auto done = promise.get_future();
  std::thread worker([&] {
    if (fixed) value = 1;
    promise.set_exception(std::make_exception_ptr(std::runtime_error("no")));
    if (!fixed) value = 1;
  });
  try {
    done.get();
  } catch (const std::runtime_error &) {
    count = value;
  }
  worker.join();
}

CASE(promise_at_thread_exit, race) {
  std::promise<int> promise;
  auto answer = promise.get_future();
  std::thread worker([&] {
    fixed ? promise.set_value_at_thread_exit(42) : promise.set_value(42);
    value = 1;
  });
  count = answer.get();
  count += value;
  worker.join();
}

CASE(call_once_that_throws, crash) {
  static std::once_flag once;
  twice([] {
    auto attempt = [] {
      if (!value++) throw 1;
    };
    try {
      std::call_once(once, attempt);
      add_one();
    } catch (int) {
      std::call_once(once, attempt);
      add_one();
    }
  });
  assert(count == 2 && value == 2);
}

static std::mutex mutex;

static int configuration() {
  static int loaded = [] {
    std::lock_guard guard(mutex);
    return ++value;
  }();
  return loaded;
}

CASE(static_local, deadlock) {
  twice([] {
    std::unique_lock guard(mutex, std::defer_lock);
    if (count++ && !fixed) guard.lock();
    assert(configuration() == 1);
  });
}

CASE(shared_mutex, race) {
  static std::shared_mutex table;
  twice([] {
    fixed ? table.lock() : table.lock_shared();
    value++;
    fixed ? table.unlock() : table.unlock_shared();
  });
}

CASE(latch, crash) {
  std::latch arrived(2);
  twice([&] {
    if (fixed) count++;
    arrived.count_down();
    if (!fixed) count++;
    arrived.wait();
    assert(count == 2);
  });
}

CASE(barrier, crash) {
  std::barrier phase(2);
  twice([&] {
    for (int round = 1; round <= 2; round++) {
      count++;
      phase.arrive_and_wait();
      assert(count == 2 * round);
      if (fixed) phase.arrive_and_wait();
    }
  });
}

CASE(semaphore, race) {
  std::binary_semaphore ready(0);
  std::thread producer([&] {
    if (fixed) value = 1;
    ready.release();
    if (!fixed) value = 1;
  });
  ready.acquire();
  count = value;
  producer.join();
}

CASE(atomic_wait, deadlock) {
  std::thread waiter([] { count.wait(0); });
  std::this_thread::sleep_for(1s);
  count = 1;
  count.notify_one();
  if (!fixed) count = 0;
  waiter.join();
}

#ifdef __cpp_lib_jthread
CASE(jthread, deadlock) {
  std::condition_variable_any changed;
  std::jthread worker([&](std::stop_token stop) {
    std::unique_lock guard(mutex);
    if (fixed)
      changed.wait(guard, stop, [] { return false; });
    else
      changed.wait(guard, [&] { return stop.stop_requested(); });
  });
}
#endif

CASE(thread_local_destructors, crash) {
  struct Counted {
    int uses = 0;
    ~Counted() { add_one(); }
  };
  for (int round = 0; round < 2; round++)
    twice([] {
      thread_local Counted counted;
      assert(!counted.uses++);
    });
  assert(count == 4);
}

CASE(exceptions_in_flight, crash) {
  twice([] {
    int own = count++;
    try {
      try {
        throw own;
      } catch (int) {
        if (count == 2 && !own && !fixed) throw "unexpected";
        throw;
      }
    } catch (int caught) {
      assert(caught == own);
    }
  });
}

CASE(shared_pointer, memory) {
  auto owner = std::make_shared<std::unique_ptr<std::atomic<int>>>(new std::atomic<int>);
  std::thread user([counter = owner->get(), kept = fixed ? owner : nullptr] { ++*counter; });
  owner.reset();
  user.join();
}

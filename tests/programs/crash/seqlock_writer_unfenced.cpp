// A sequence lock's writer makes the count odd with release order, which does not keep the stores
// after it from being seen first. It needs weak memory.
// preemptions: 2
// runs: 35
#include <atomic>
#include <cassert>
#include <pthread.h>

using std::memory_order_acquire, std::memory_order_relaxed, std::memory_order_release;

class Range {
public:
  void move_to(int start) {
    version.fetch_add(1, memory_order_release);
#ifdef FIXED
    std::atomic_thread_fence(memory_order_release);
#endif
    low.store(start, memory_order_relaxed);
    high.store(start + 10, memory_order_relaxed);
    version.fetch_add(1, memory_order_release);
  }

  int width() const {
    for (;;) {
      unsigned before = version.load(memory_order_acquire);
      int result = high.load(memory_order_relaxed) - low.load(memory_order_relaxed);
      std::atomic_thread_fence(memory_order_acquire);
      if (before % 2 == 0 && version.load(memory_order_relaxed) == before) return result;
    }
  }

private:
  std::atomic<unsigned> version{0};
  std::atomic<int> low{0}, high{10};
};

static Range window;

static void *measure(void *unused) {
  assert(window.width() == 10);
  return unused;
}

int main() {
  pthread_t reader;
  pthread_create(&reader, nullptr, measure, nullptr);
  window.move_to(5);
  pthread_join(reader, nullptr);
}

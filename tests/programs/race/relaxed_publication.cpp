// A result is published through a relaxed flag, which orders nothing.
// preemptions: 0
// runs: 13
#include <atomic>
#include <cstdio>
#include <thread>

#ifdef FIXED
constexpr auto PUBLISH = std::memory_order_release, OBSERVE = std::memory_order_acquire;
#else
constexpr auto PUBLISH = std::memory_order_relaxed, OBSERVE = std::memory_order_relaxed;
#endif

struct Result {
  int value = 0;
  std::atomic<bool> ready{false};
};

int main() {
  Result result;
  std::thread solver([&result] {
    result.value = 42;
    result.ready.store(true, PUBLISH);
  });
  std::thread poller([&result] {
    if (result.ready.load(OBSERVE)) std::printf("%d\n", result.value);
  });
  solver.join();
  poller.join();
}

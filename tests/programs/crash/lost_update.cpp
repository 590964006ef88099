// `served = served + 1` on an atomic is a load and a store, so an increment can be lost.
// preemptions: 1
// runs: 3
#include <atomic>
#include <cassert>
#include <thread>

static std::atomic<int> served{0};

static void serve() {
#ifdef FIXED
  served += 1;
#else
  served = served + 1;
#endif
}

int main() {
  std::thread first(serve), second(serve);
  first.join();
  second.join();
  assert(served == 2);
}

// After two lost races an allocator falls back on a mutex, which the fast path does not take. A
// fast allocation in the middle of the slow one gets the same range.
// preemptions: 5
// runs: 804
#include <atomic>
#include <cassert>
#include <mutex>
#include <thread>

class Arena {
public:
  void allocate(int size) {
    int offset = top;
    for (int attempt = 0; attempt < 2; attempt++)
      if (top.compare_exchange_strong(offset, offset + size)) return;
    std::lock_guard<std::mutex> guard(contended);
#ifdef FIXED
    top += size;
#else
    top = top + size;
#endif
  }

  int used() const { return top; }

private:
  std::atomic<int> top{0};
  std::mutex contended;
};

int main() {
  Arena arena;
  std::thread parser([&arena] {
    for (int node = 0; node < 3; node++) arena.allocate(16);
  });
  std::thread loader([&arena] { arena.allocate(1000); });
  parser.join();
  loader.join();
  assert(arena.used() == 3 * 16 + 1000);
}

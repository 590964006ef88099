// Ten clients share three connections. A client looks for room and takes it in separate critical
// sections, so more can be let in than there is room for.
// preemptions: 4
// runs: 11
#include <cassert>
#include <mutex>
#include <thread>
#include <vector>

class ConnectionPool {
public:
  bool acquire() {
    std::unique_lock<std::mutex> guard(mutex);
    if (in_use == CAPACITY) return false;
#ifndef FIXED
    guard.unlock(); // Connecting is slow, so it is done outside the lock.
    guard.lock();
#endif
    in_use++;
    assert(in_use <= CAPACITY);
    return true;
  }

  void release() {
    std::lock_guard<std::mutex> guard(mutex);
    in_use--;
  }

private:
  static constexpr int CAPACITY = 3;
  std::mutex mutex;
  int in_use = 0;
};

int main() {
  ConnectionPool pool;
  std::vector<std::thread> clients;
  for (int i = 0; i < 10; i++)
    clients.emplace_back([&pool] {
      if (pool.acquire()) pool.release();
    });
  for (std::thread &client : clients) client.join();
}

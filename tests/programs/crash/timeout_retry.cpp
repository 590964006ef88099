// A client that times out sends its payment again, and a slow server then applies it twice.
// preemptions: 0
// runs: 7
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

constexpr int HANG_UP = 0, PAYMENT = 7;
static std::mutex mutex;
static std::condition_variable changed;
static std::deque<int> requests;
static std::multiset<int> applied;

static void serve() {
  std::unique_lock<std::mutex> guard(mutex);
  for (;; requests.pop_front()) {
    changed.wait(guard, [] { return !requests.empty(); });
    int request = requests.front();
    if (request == HANG_UP) return;
#ifdef FIXED
    if (applied.count(request)) continue;
#endif
    applied.insert(request);
    changed.notify_all();
  }
}

static void pay() {
  std::unique_lock<std::mutex> guard(mutex);
  for (int attempt = 0; attempt < 2; attempt++) {
    requests.push_back(PAYMENT);
    changed.notify_all();
    if (changed.wait_for(guard, std::chrono::seconds(2), [] { return !applied.empty(); })) break;
  }
  requests.push_back(HANG_UP);
  changed.notify_all();
}

int main() {
  std::thread server(serve);
  pay();
  server.join();
  assert(applied.count(PAYMENT) == 1);
}

// Whoever finds the flusher's post free drains everyone's writes. It gives up the post after seeing
// nothing pending, and a write that comes just then is never flushed.
// preemptions: 1
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

static std::atomic<int> pending{0};
static std::atomic<bool> flushing{false};
static std::mutex mutex;
static std::condition_variable progressed;
static int durable = 0;

static void drain() {
  while (int batch = pending.exchange(0)) {
    std::lock_guard<std::mutex> guard(mutex);
    durable += batch;
    progressed.notify_all();
  }
}

static void commit(int records) {
  for (int record = 0; record < records; record++) {
    pending++;
    while (!flushing.exchange(true)) {
      drain();
      flushing = false;
#ifdef FIXED
      if (pending > 0) continue;
#endif
      break;
    }
  }
}

int main() {
  std::thread busy(commit, 10), idle(commit, 1);
  {
    std::unique_lock<std::mutex> guard(mutex);
    progressed.wait(guard, [] { return durable == 11; });
  }
  busy.join();
  idle.join();
}

// The destructor sets an atomic stop flag without the mutex, so its notification can fall between
// the worker's test and its wait.
// preemptions: 2
// runs: 28
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

class Executor {
public:
  ~Executor() {
    {
#ifdef FIXED
      std::lock_guard<std::mutex> guard(mutex);
#endif
      stopping = true;
    }
    wake.notify_all();
    worker.join();
  }

  void submit() {
    std::lock_guard<std::mutex> guard(mutex);
    pending++;
    wake.notify_one();
  }

private:
  void run() {
    for (;;) {
      std::unique_lock<std::mutex> guard(mutex);
      wake.wait(guard, [this] { return pending > 0 || stopping; });
      if (pending == 0) return;
      pending--;
    }
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::atomic<bool> stopping{false};
  int pending = 0;
  std::thread worker{&Executor::run, this};
};

int main() {
  Executor executor;
  for (int task = 0; task < 6; task++) executor.submit();
}

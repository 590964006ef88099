// A pool starts a worker only when it has none, and a worker retires after an idle time. It gives
// up its place under a second taking of the lock, so a job that comes in between is never run.
// preemptions: 1
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex lock;
static std::condition_variable work_came, work_done;
static std::vector<std::thread> started;
static int queued, done, workers;

static void work() {
  std::unique_lock<std::mutex> guard(lock);
  while (work_came.wait_for(guard, std::chrono::milliseconds(50), [] { return queued > 0; })) {
    queued--, done++;
    work_done.notify_all();
  }
#ifndef FIXED
  guard.unlock();
  guard.lock();
#endif
  workers--;
}

static void run_job(int number) {
  std::unique_lock<std::mutex> guard(lock);
  queued++;
  if (!workers) workers++, started.emplace_back(work);
  work_came.notify_one();
  work_done.wait(guard, [&] { return done == number; });
}

int main() {
  for (int number = 1; number <= 3; number++) run_job(number);
  for (auto &worker : started) worker.join();
}

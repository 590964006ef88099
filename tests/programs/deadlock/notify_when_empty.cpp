// The queue notifies only when it was empty, so two quick pushes wake one of two waiters.
// preemptions: 0
// runs: 9
#include <condition_variable>
#include <mutex>
#include <queue>
#include <thread>

static std::mutex mutex;
static std::condition_variable available;
static std::queue<int> messages;

static void push(int message) {
  std::lock_guard<std::mutex> guard(mutex);
  messages.push(message);
#ifndef FIXED
  if (messages.size() > 1) return;
#endif
  available.notify_one();
}

static void pop() {
  std::unique_lock<std::mutex> guard(mutex);
  available.wait(guard, [] { return !messages.empty(); });
  messages.pop();
}

int main() {
  std::thread sender([] {
    push(1);
    push(2);
  });
  std::thread first(pop), second(pop);
  sender.join();
  first.join();
  second.join();
}

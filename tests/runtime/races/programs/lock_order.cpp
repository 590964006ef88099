// The threads run one after the other, so none of these cases can deadlock as it is.
#include <mutex>
#include <new>
#include <string>
#include <thread>

static std::mutex first, second, gate;

__attribute__((noinline)) static void take(std::mutex &lock) { lock.lock(); }

__attribute__((noinline)) static void forwards() {
  take(first);
  take(second);
  second.unlock(), first.unlock();
}

__attribute__((noinline)) static void backwards() {
  take(second);
  take(first);
  first.unlock(), second.unlock();
}

template <void (*work)()> static void gated() { std::lock_guard{gate}, work(); }

__attribute__((noinline)) static void leave_behind() {
  pthread_t thread;
  pthread_create(&thread, nullptr, [](void *) -> void * { return nullptr; }, nullptr);
  std::this_thread::sleep_for(std::chrono::seconds(10));
}

int main(int argc, char **argv) {
  std::string name = argv[argc - 1];
  if (name == "leak") leave_behind();
  std::thread(name == "gate" ? gated<forwards> : forwards).join();
  if (name == "renewed") new (&second) std::mutex;
  std::thread(name == "gate" ? gated<backwards> : backwards).join();
}

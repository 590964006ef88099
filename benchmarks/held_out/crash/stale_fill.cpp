// A reader fills a cache from the store, and a writer changes the store and then drops the cached
// value. A fill that began before the write and ends after the drop leaves the old value for good.
// preemptions: 1
#include <cassert>
#include <map>
#include <mutex>
#include <thread>

static std::mutex store_lock, cache_lock;
static std::map<int, int> store{{1, 10}, {2, 20}, {3, 30}}, cache;
static int drops;

static int get(int key) {
  std::unique_lock<std::mutex> guard(cache_lock);
  if (cache.count(key)) return cache[key];
  [[maybe_unused]] int drops_before = drops;
  guard.unlock();
  int value = (std::lock_guard<std::mutex>{store_lock}, store[key]);
  guard.lock();
#ifdef FIXED
  if (drops != drops_before) return value;
#endif
  return cache[key] = value;
}

static void put(int key, int value) {
  std::lock_guard<std::mutex>{store_lock}, store[key] = value;
  std::lock_guard<std::mutex> guard(cache_lock);
  cache.erase(key);
  drops++;
}

int main() {
  std::thread first([] { get(1), get(2), get(3); }), second([] { get(2), get(1); });
  std::thread writer([] { put(1, 11), put(3, 31), put(1, 12); });
  first.join(), second.join(), writer.join();
  assert(get(3) == 31);
}

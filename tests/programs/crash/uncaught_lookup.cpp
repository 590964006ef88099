// A session is looked up after a separate test that it exists. If the reaper, which goes through
// sixteen sessions, removes it in between, `at` throws and nothing catches it.
// preemptions: 1
// runs: 9
#include <map>
#include <mutex>
#include <thread>

static std::recursive_mutex mutex;
static std::map<int, int> hits;
using Guard = std::lock_guard<std::recursive_mutex>;

static bool exists(int session) {
  Guard guard(mutex);
  return hits.count(session);
}

static void touch(int session) {
  Guard guard(mutex);
  hits.at(session)++;
}

static void handle_request(int session) {
#ifdef FIXED
  Guard guard(mutex);
#endif
  if (exists(session)) touch(session);
}

static void reap() {
  for (int session = 0; session < 16; session++) {
    Guard guard(mutex);
    hits.erase(session);
  }
}

int main() {
  for (int session = 0; session < 16; session++) hits[session] = 0;
  std::thread handler(handle_request, 11), reaper(reap);
  handler.join();
  reaper.join();
}

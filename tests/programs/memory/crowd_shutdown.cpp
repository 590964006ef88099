// The last of thirty alike tasks reports that the group is done, and then still counts itself in
// the group, which its owner may have deleted.
// preemptions: 1
// runs: 15
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

constexpr int TASKS = 30;

struct Group {
  std::atomic<int> running{TASKS}, batches{0};
  std::atomic<bool> done{false};
};

static void finish_task(Group *group) {
  if (--group->running > 0) return;
#ifdef FIXED
  group->batches++;
  group->done = true;
#else
  group->done = true;
  group->batches++;
#endif
}

int main() {
  auto group = std::make_unique<Group>();
  std::vector<std::thread> threads;
  for (int i = 0; i < TASKS; i++) threads.emplace_back(finish_task, group.get());
  threads.emplace_back([&group] {
    if (group->done) group.reset();
  });
  for (std::thread &thread : threads) thread.join();
}

// Two clients each run half of the input as commands on a channel. Sending uses the channel after
// the lock is dropped, but only once it has been opened and upgraded; the other client can close
// it.
// preemptions: 1
// runs: 5570
// flags: -fsanitize=fuzzer
// input: b"OUSC.."
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

struct Channel {
  bool zero_copy = false;
  std::atomic<int> sent{0};
};

struct Server {
  void execute(uint8_t command) {
    std::unique_lock<std::mutex> guard(mutex);
    if (command == 'O' && !channel) channel = std::make_unique<Channel>();
    if (!channel) return;
    if (command == 'U') channel->zero_copy = true;
    if (command == 'C') channel.reset();
    if (command != 'S') return;
    Channel *target = channel.get();
#ifndef FIXED
    if (target->zero_copy) guard.unlock();
#endif
    target->sent++;
  }

  std::mutex mutex;
  std::unique_ptr<Channel> channel;
};

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 16) return 0;
  Server server;
  auto client = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) server.execute(data[i]);
  };
  std::thread first(client, 0, size / 2), second(client, size / 2, size);
  first.join();
  second.join();
  return 0;
}

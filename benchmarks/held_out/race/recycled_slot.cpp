// The consumer of a ring frees a slot before it has read it. The producer comes back to that slot
// only if it is a whole lap ahead.
// preemptions: 1
#include <atomic>
#include <thread>

constexpr int SLOTS = 24;

struct Ring {
  bool push(int value) {
    int position = head;
    if (position - tail == SLOTS) return false;
    slots[position % SLOTS] = value;
    head = position + 1;
    return true;
  }

  int pop() {
    int position = tail;
    if (position == head) return 0;
#ifdef FIXED
    int value = slots[position % SLOTS];
    tail = position + 1;
    return value;
#else
    tail = position + 1;
    return slots[position % SLOTS];
#endif
  }

  long slots[SLOTS] = {};
  std::atomic<int> head{0}, tail{0};
};

int main() {
  Ring ring;
  int received = 0;
  std::thread producer([&ring] {
    for (int value = 1; value <= SLOTS + 1; value++) ring.push(value);
  });
  std::thread consumer([&] { received = ring.pop(); });
  producer.join();
  consumer.join();
  return received < 0;
}

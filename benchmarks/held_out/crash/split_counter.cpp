// A counter is kept as a low and a high part. Reading high, low, high again is not enough, because
// the writer clears the low part before it carries, so the count can seem to go back.
// preemptions: 3
#include <atomic>
#include <cassert>
#include <thread>

class Odometer {
public:
  void advance() {
#ifdef FIXED
    low++;
#else
    if (low < BASE - 1) {
      low++;
    } else {
      low = 0;
      high++;
    }
#endif
  }

  int read() const {
    for (;;) {
      int upper = high, lower = low;
      if (upper == high) return upper * BASE + lower;
    }
  }

private:
  static constexpr int BASE = 32;
  std::atomic<int> low{0}, high{0};
};

int main() {
  Odometer odometer;
  std::thread wheel([&odometer] {
    for (int turn = 0; turn < 50; turn++) odometer.advance();
  });
  std::thread dashboard([&odometer] {
    int earlier = odometer.read();
    assert(odometer.read() >= earlier);
  });
  wheel.join();
  dashboard.join();
}
